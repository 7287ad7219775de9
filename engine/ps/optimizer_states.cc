#include "engine/ps/optimizer_states.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/plugin/state_fields.h"
#include "engine/store/admin_commands.h"

namespace psctl {
namespace {

// Calls visit(server, request, floats) for each frame of a net's state. A frame has whole blocks,
// so that no block ends up with parts of two workers' states.
template <typename Visit>
void ForEachStateFrame(size_t servers, const Job& job, size_t phase, DenseTable& net, Visit visit) {
  constexpr size_t kFrameFloats = 1 << 16;
  const size_t block = job.phases[phase].optimizer->StateWidth(kBlockWeights);
  if (block == 0) return;
  const size_t most = RoundUp(kFrameFloats, block);
  const auto offset = [&](size_t weight) {
    return weight == net.total() ? net.states().size() : weight / kBlockWeights * block;
  };
  proto::Request request;
  request.set_target(static_cast<uint32_t>(phase));
  for (size_t server = 0; server < servers; ++server) {
    const Partition partition = {server, servers};
    const size_t begin = offset(partition.WeightsBegin(net.total()));
    const std::span<float> share =
        net.states().subspan(begin, offset(partition.WeightsEnd(net.total())) - begin);
    for (size_t first = 0; first < share.size(); first += most) {
      request.set_first(first);
      request.set_count(std::min(most, share.size() - first));
      visit(server, request, share.subspan(first, request.count()));
    }
  }
}

// Blends instead of replacing. Each worker sees only a part of the examples, and its step sizes
// suit that. If it inherited all that another worker had accumulated, rare rows would learn too
// slowly. A weighted mean also keeps any kind of state within its valid range.
void BlendState(std::span<const float> given, float share, float* state) {
  for (size_t i = 0; i < given.size(); ++i) {
    // A lone worker's state is kept bit for bit, even a GPU's subnormal numbers.
    state[i] = share == 1 ? given[i] : std::lerp(state[i], given[i], share);
  }
}

Result<std::string_view> AnswerForRows(const proto::Request& request, std::string_view body,
                                       float share, SparseTable* table,
                                       std::vector<float>* buffer) {
  const std::optional<StateFields> fields = StateFields::Of(table->accessor());
  if (!fields) return Malformed();
  const bool pushes = request.op() == proto::Request::PUSH_ROW_STATES;
  ArrayReader arrays(body);
  const auto keys = arrays.Take<uint64_t>(request.count());
  const size_t floats = keys.size() * fields->width();
  const auto given = arrays.Take<float>(pushes ? floats : 0);
  if (!arrays.complete() || floats * sizeof(float) > kMaxBodyBytes) return Malformed();
  AtLeast(floats, buffer);
  size_t done = 0;
  const auto access = pushes ? SparseTable::Access::kWrite : SparseTable::Access::kRead;
  PSCTL_TRY(table->VisitKeys(keys, access, [&](const psctl_rows& rows) {
    for (size_t i = 0; i < rows.count; ++i, done += fields->width()) {
      float* state = buffer->data() + done;
      fields->Read(rows, i, state);
      if (!pushes) continue;
      BlendState(given.subspan(done, fields->width()), share, state);
      fields->Write(rows, i, state);
    }
    return Status();
  }));
  return AsBytes(std::span(*buffer).first(pushes ? 0 : floats));
}

Result<std::string_view> AnswerForNet(const proto::Request& request, std::string_view body,
                                      float share, std::span<float> held) {
  if (request.first() > held.size() ||
      request.count() > std::min(held.size() - request.first(), kMaxBodyBytes / sizeof(float))) {
    return Malformed();
  }
  const std::span<float> states = held.subspan(request.first(), request.count());
  if (request.op() == proto::Request::PULL_NET_STATE) return AsBytes(states);
  ArrayReader arrays(body);
  const auto given = arrays.Take<float>(states.size());
  if (!arrays.complete()) return Malformed();
  BlendState(given, share, states.data());
  return std::string_view();
}

}  // namespace

void PullNetState(Channel& channel, const Job& job, size_t phase, DenseTable* net) {
  ForEachStateFrame(
      channel.servers(), job, phase, *net,
      [&](size_t server, proto::Request& request, std::span<float> floats) {
        request.set_op(proto::Request::PULL_NET_STATE);
        channel.Send(server, request, 0, {floats.data(), sizeof(float), floats.size()});
      });
}

void PushNetState(Channel& channel, const Job& job, size_t phase, DenseTable& net) {
  ForEachStateFrame(channel.servers(), job, phase, net,
                    [&](size_t server, proto::Request& request, std::span<float> floats) {
                      request.set_op(proto::Request::PUSH_NET_STATE);
                      std::memcpy(channel.Send(server, request, floats.size_bytes(), {}),
                                  floats.data(), floats.size_bytes());
                    });
}

Result<std::string_view> AnswerStateRequest(const proto::Request& request, std::string_view body,
                                            size_t workers, Store* store,
                                            std::vector<float>* buffer) {
  const float share = 1 / static_cast<float>(std::max<size_t>(workers, 1));
  if (request.op() == proto::Request::PULL_ROW_STATES ||
      request.op() == proto::Request::PUSH_ROW_STATES) {
    if (request.target() >= store->job().tables.size()) return Malformed();
    return AnswerForRows(request, body, share, &store->table(request.target()), buffer);
  }
  if (request.target() >= store->job().phases.size()) return Malformed();
  return AnswerForNet(request, body, share, store->net(request.target()).states());
}

}  // namespace psctl
