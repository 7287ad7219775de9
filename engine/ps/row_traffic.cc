#include "engine/ps/row_traffic.h"

#include <algorithm>

namespace psctl {
namespace {

// Calls visit(server, subset) for each frame that the keys need.
template <typename Visit>
void ForEachFrame(size_t servers, size_t keys, std::span<const uint32_t> routing,
                  size_t bytes_per_key, Visit visit) {
  const size_t most = kMaxBodyBytes / bytes_per_key;
  for (size_t server = 0; server < servers; ++server) {
    const KeySubset owned = KeySubset::OfOwner({server, servers}, keys, routing);
    for (size_t done = 0; done < owned.count; done += most) visit(server, owned.Slice(done, most));
  }
}

void PullByKey(Channel& channel, proto::Request::Op op, size_t table,
               std::span<const uint64_t> keys, std::span<const uint32_t> routing,
               std::span<float> rows) {
  if (keys.empty()) return;
  const size_t width = rows.size() / keys.size();
  const size_t row_bytes = width * sizeof(float);
  proto::Request request;
  request.set_op(op);
  request.set_target(static_cast<uint32_t>(table));
  ForEachFrame(channel.servers(), keys.size(), routing, std::max(row_bytes, sizeof(uint64_t)),
               [&](size_t server, const KeySubset& part) {
                 request.set_count(part.count);
                 float* to = rows.data() + (part.positions == nullptr ? part.first * width : 0);
                 part.Gather(keys, channel.Send(server, request, part.count * sizeof(uint64_t),
                                                {to, row_bytes, part.count, part.positions}));
               });
}

}  // namespace

void PullRows(Channel& channel, size_t table, std::span<const uint64_t> keys,
              std::span<const uint32_t> routing, std::span<float> rows) {
  PullByKey(channel, proto::Request::PULL_ROWS, table, keys, routing, rows);
}

void PrefetchRows(Channel& channel, size_t table, std::span<const uint64_t> keys,
                  std::span<const uint32_t> routing) {
  proto::Request request;
  request.set_op(proto::Request::PREFETCH_ROWS);
  request.set_target(static_cast<uint32_t>(table));
  ForEachFrame(channel.servers(), keys.size(), routing, sizeof(uint64_t),
               [&](size_t server, const KeySubset& part) {
                 request.set_count(part.count);
                 part.Gather(keys,
                             channel.Send(server, request, part.count * sizeof(uint64_t), {}));
               });
}

void PullRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<float> states) {
  PullByKey(channel, proto::Request::PULL_ROW_STATES, table, keys, routing, states);
}

void PushRowStates(Channel& channel, size_t table, std::span<const uint64_t> keys,
                   std::span<const uint32_t> routing, std::span<const float> states) {
  if (keys.empty()) return;
  const size_t record_bytes = (keys.size_bytes() + states.size_bytes()) / keys.size();
  proto::Request request;
  request.set_op(proto::Request::PUSH_ROW_STATES);
  request.set_target(static_cast<uint32_t>(table));
  ForEachFrame(channel.servers(), keys.size(), routing, record_bytes,
               [&](size_t server, const KeySubset& part) {
                 request.set_count(part.count);
                 char* body = channel.Send(server, request, part.count * record_bytes, {});
                 part.Gather(states, part.Gather(keys, body));
               });
}

void PushRows(Channel& channel, proto::Request request, size_t table, const PushView& push,
              std::span<const uint32_t> routing) {
  const size_t keys = push.keys.size();
  if (keys == 0) return;
  const size_t record_bytes = (push.keys.size_bytes() + push.inputs.size_bytes() +
                               push.gradients.size_bytes() + push.features.size_bytes()) /
                              keys;
  request.set_op(proto::Request::PUSH_ROWS);
  request.set_target(static_cast<uint32_t>(table));
  ForEachFrame(channel.servers(), keys, routing, record_bytes,
               [&](size_t server, const KeySubset& part) {
                 request.set_count(part.count);
                 part.PackPush(push, channel.Send(server, request, part.count * record_bytes, {}));
               });
}

}  // namespace psctl
