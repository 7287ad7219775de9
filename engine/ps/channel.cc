#include "engine/ps/channel.h"

#include <algorithm>
#include <cstring>

#include "engine/rpc/wire_status.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

using Request = proto::Request;

// Small enough that a server works on one frame, in cache, while the next arrives.
constexpr size_t kDenseFrameBytes = 256 << 10;
static_assert(kDenseFrameBytes % (kBlockWeights * sizeof(float)) == 0);

template <typename T, typename Visit>
void CutIntoFrames(size_t server, size_t begin, size_t end, Visit visit) {
  constexpr size_t kMost = kDenseFrameBytes / sizeof(T);
  for (size_t first = begin; first < end; first += kMost) {
    visit(server, first, std::min(kMost, end - first));
  }
}

}  // namespace

Result<std::unique_ptr<Channel>> Channel::Open(const Cluster& cluster) {
  std::unique_ptr<Channel> channel(new Channel(cluster));
  PSCTL_ASSIGN(channel->dialer_, cluster.transport->NewDialer());
  for (const Address& address : cluster.servers) {
    channel->servers_.push_back(
        {address, channel->dialer_->Dial(address, Lane::kData, channel.get()), 0, {}, 0});
  }
  return channel;
}

Channel::~Channel() {
  Fail(Unavailable("closed"));
  dialer_.reset();
}

char* Channel::Send(size_t server, Request& request, size_t body_bytes,
                    const Destination& destination) {
  if (!status_.ok()) {
    discarded_.resize(body_bytes / sizeof(uint64_t) + 1);
    return reinterpret_cast<char*>(discarded_.data());
  }
  Remote& remote = servers_[server];
  request.set_generation(generation_);
  request.set_sequence(++remote.sent);
  remote.awaited.push_back(destination);
  ++in_flight_;
  return remote.link->Send(request, body_bytes);
}

void Channel::SendToAll(Request& request) {
  for (size_t server = 0; server < servers(); ++server) Send(server, request, 0, {});
}

Result<std::vector<proto::Reply>> Channel::AskAll(Request& request) {
  std::vector<proto::Reply> replies(servers());
  for (size_t server = 0; server < servers(); ++server) {
    Send(server, request, 0, {.header = &replies[server]});
  }
  PSCTL_TRY(Drain());
  return replies;
}

template <typename Visit>
void Channel::ForEachFrame(size_t total, size_t first, size_t count, Visit visit) const {
  for (size_t server = 0; server < servers(); ++server) {
    const Partition share = {server, servers()};
    CutIntoFrames<float>(server, std::max(first, share.WeightsBegin(total)),
                         std::min(first + count, share.WeightsEnd(total)), visit);
  }
}

template <typename T>
void Channel::PullFrame(size_t server, Request& request, size_t first, std::span<T> values) {
  request.set_first(first);
  request.set_count(values.size());
  Send(server, request, 0, {values.data(), sizeof(T), values.size()});
}

template <typename T>
void Channel::SendFrame(size_t server, Request& request, size_t first, std::span<const T> values) {
  request.set_first(first);
  request.set_count(values.size());
  std::memcpy(Send(server, request, values.size_bytes(), {}), values.data(), values.size_bytes());
}

void Channel::PullWeights(Request request, size_t total, size_t first, std::span<float> weights) {
  request.set_op(Request::PULL_WEIGHTS);
  ForEachFrame(total, first, weights.size(), [&](size_t server, size_t begin, size_t count) {
    PullFrame(server, request, begin, weights.subspan(begin - first, count));
  });
}

void Channel::SendWeights(Request request, size_t total, size_t first,
                          std::span<const float> weights) {
  ForEachFrame(total, first, weights.size(), [&](size_t server, size_t begin, size_t count) {
    SendFrame(server, request, begin, weights.subspan(begin - first, count));
  });
}

void Channel::PullDense(Request request, DenseValues* values) {
  PullWeights(request, values->weights.size(), 0, values->weights);
  request.set_op(Request::PULL_NORM_STATS);
  CutIntoFrames<double>(Partition::kNormStatsOwner, 0, values->norm_stats.size(),
                        [&](size_t server, size_t first, size_t count) {
                          PullFrame(server, request, first,
                                    std::span(values->norm_stats).subspan(first, count));
                        });
}

void Channel::SendDense(Request request, Request::Op norm_stats_op, const DenseValues& values) {
  SendWeights(request, values.weights.size(), 0, values.weights);
  request.set_op(norm_stats_op);
  CutIntoFrames<double>(Partition::kNormStatsOwner, 0, values.norm_stats.size(),
                        [&](size_t server, size_t first, size_t count) {
                          SendFrame(server, request, first,
                                    std::span(values.norm_stats).subspan(first, count));
                        });
}

void Channel::PushDense(Request request, const DenseValues& gradients) {
  request.set_op(Request::PUSH_WEIGHTS);
  SendDense(std::move(request), Request::PUSH_NORM_STATS, gradients);
}

void Channel::SetDense(Request request, const DenseValues& values) {
  request.set_op(Request::SET_WEIGHTS);
  SendDense(std::move(request), Request::SET_NORM_STATS, values);
}

Status Channel::Flush() {
  dialer_->Flush();
  return status_;
}

Status Channel::Drain(const std::function<bool()>& cancelled) {
  // Keep waiting after a failed request, because the servers still answer the other requests. Then
  // no server is still working, on a file for example, when the caller cleans up.
  while (in_flight_ > 0) {
    const Status wanted = cancelled && cancelled() ? Stopped("stopped")
                          : check_                 ? check_()
                                                   : Status();
    Fail(wanted);
    if (!wanted.ok()) break;
    dialer_->Wait();
  }
  return status_;
}

Channel::Remote* Channel::Find(const Link* link) {
  const auto found = std::find_if(servers_.begin(), servers_.end(),
                                  [link](const Remote& remote) { return remote.link == link; });
  return found != servers_.end() ? &*found : nullptr;
}

void Channel::Fail(const Status& status) {
  if (status_.ok()) status_ = status;
}

Status Channel::OnFrame(Link* link, const Frame& frame) {
  Remote* remote = Find(link);
  if (remote == nullptr || remote->awaited.empty() ||
      !reply_.ParseFromArray(frame.header.data(), static_cast<int>(frame.header.size())) ||
      reply_.sequence() != remote->sent - (remote->awaited.size() - remote->answered - 1)) {
    return Unavailable("it sent a reply that was not asked for");
  }
  const Destination to = remote->awaited[remote->answered];
  if (reply_.code() != 0) {
    Fail(StatusOf(reply_));
  } else if (frame.body.size() != to.count * to.row_bytes) {
    return Unavailable("it sent a reply of the wrong size");
  }
  --in_flight_;
  if (++remote->answered == remote->awaited.size()) {
    remote->awaited.clear();
    remote->answered = 0;
  }
  if (!status_.ok()) return {};  // The destination may be gone.

  if (to.header != nullptr) *to.header = reply_;
  char* rows = static_cast<char*>(to.rows);
  if (to.positions == nullptr) {
    std::copy(frame.body.begin(), frame.body.end(), rows);
    return {};
  }
  for (size_t i = 0; i < to.count; ++i) {
    std::memcpy(rows + to.positions[i] * to.row_bytes, &frame.body[i * to.row_bytes], to.row_bytes);
  }
  return {};
}

void Channel::OnClose(Link* link, const Status& reason) {
  Remote* remote = Find(link);
  if (remote == nullptr) return;
  remote->link = nullptr;
  in_flight_ -= remote->awaited.size() - remote->answered;
  Fail(Unavailable("lost server {} at {}: {}", remote - servers_.data(), remote->address.ToString(),
                   reason.message()));
}

}  // namespace psctl
