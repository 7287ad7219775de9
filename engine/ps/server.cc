#include "engine/ps/server.h"

#include <algorithm>

namespace psctl {
namespace {

using Request = proto::Request;

Status Malformed() { return Failed("the request does not fit this server's model"); }

bool IsPush(Request::Op op) {
  return op == Request::PUSH_ROWS || op == Request::PUSH_WEIGHTS || op == Request::PUSH_SUMMARY ||
         op == Request::END_STEP;
}

}  // namespace

Server::Server(FileSystem& files, const Job& job, const std::vector<NetShape>& shapes,
               Partition partition, uint64_t generation)
    : files_(files),
      job_(job),
      generation_(generation),
      store_(job, shapes, partition),
      held_(store_) {}

Status Server::OnFrame(Link* link, const Frame& frame) {
  Peer& peer = peers_[link];
  if (!request_.ParseFromArray(frame.header.data(), static_cast<int>(frame.header.size()))) {
    return Unavailable("a request cannot be parsed");
  }
  if (peer.waiting) return Unavailable("a request came before its step had ended");

  Status status;
  reply_body_ = {};
  if (request_.generation() != generation_) {
    status = Unavailable("the request is of generation {}, but the job is in generation {}",
                         request_.generation(), generation_);
  } else if (request_.sequence() != peer.sequence + 1) {
    status = Unavailable("request {} came after request {}", request_.sequence(), peer.sequence);
  } else {
    ++peer.sequence;
    status = Handle(peer, frame.body);
  }
  // The end of a step is answered by ReleaseWaiting.
  if (request_.op() != Request::END_STEP || !status.ok()) {
    Answer(link, request_.sequence(), status, reply_body_);
  }
  return {};
}

void Server::OnClose(Link* link, const Status& reason) {
  const auto peer = peers_.extract(link);
  if (peer.empty() || !peer.mapped().worker) return;
  lost_worker_ = reason.At(fmt::format("worker {} has left", *peer.mapped().worker));
  ReleaseWaiting(lost_worker_);
}

void Server::Answer(Link* link, uint64_t sequence, const Status& status, std::string_view body) {
  reply_.set_sequence(sequence);
  if (!status.ok()) {
    reply_.set_code(static_cast<uint32_t>(status.code()));
    reply_.set_message(status.message().substr(0, kMaxHeaderBytes / 2));
    body = {};
  }
  std::copy(body.begin(), body.end(), link->Send(reply_, body.size()));
  reply_.Clear();
}

Status Server::Handle(Peer& peer, std::string_view body) {
  if (IsPush(request_.op()) && !peer.worker) return Failed("only a worker may push");
  switch (request_.op()) {
    case Request::JOIN:
      return Join(peer);
    case Request::PULL_ROWS:
      return PullRows(body);
    case Request::PUSH_ROWS:
      return PushRows(*peer.worker, body);
    case Request::PULL_WEIGHTS:
    case Request::PUSH_WEIGHTS:
    case Request::SET_WEIGHTS:
      return HandleWeights(peer, body);
    case Request::PULL_SUMMARY:
    case Request::PUSH_SUMMARY:
    case Request::SET_SUMMARY:
      return HandleSummary(peer, body);
    case Request::END_STEP:
      return EndStep(peer);
    case Request::END_DAY:
      return store_.EndDay(request_.step());
    case Request::SAVE:
      return Save();
    case Request::LOAD:
      return store_.Load(files_, request_.directory());
    case Request::INHERIT:
      return store_.Inherit(files_, request_.directory());
    default:
      return Failed("request {} is unknown to this server", static_cast<int>(request_.op()));
  }
}

Status Server::Join(Peer& peer) {
  const size_t worker = request_.worker();
  if (worker >= job_.train.workers || peer.worker) return Malformed();
  if (std::any_of(peers_.begin(), peers_.end(),
                  [worker](const auto& other) { return other.second.worker == worker; })) {
    return Unavailable("worker {} has joined already", worker);
  }
  peer.worker = worker;
  return {};
}

Status Server::PullRows(std::string_view body) {
  if (request_.target() >= job_.tables.size()) return Malformed();
  ArrayReader arrays(body);
  const auto keys = arrays.Take<uint64_t>(request_.count());
  const size_t floats = keys.size() * job_.tables[request_.target()].pull_width();
  if (!arrays.complete() || floats * sizeof(float) > kMaxBodyBytes) return Malformed();
  pulled_.resize(std::max(pulled_.size(), floats));
  reply_body_ = AsBytes(std::span(pulled_).first(floats));
  return store_.table(request_.target()).Pull(keys, pulled_.data());
}

Status Server::PushRows(size_t worker, std::string_view body) {
  if (request_.target() >= job_.tables.size()) return Malformed();
  SparseTable& table = store_.table(request_.target());
  ArrayReader arrays(body);
  PushView push;
  push.keys = arrays.Take<uint64_t>(request_.count());
  push.inputs = arrays.Take<double>(push.keys.size() * table.layout().inputs.size());
  push.gradients = arrays.Take<float>(push.keys.size() * table.layout().weight_width());
  push.features = arrays.Take<uint32_t>(push.keys.size());
  if (!arrays.complete()) return Malformed();
  if (sync()) return held_.HoldRows(worker, request_.target(), push);
  return table.Push(push, Moment(), request_.add_counts());
}

Status Server::HandleWeights(const Peer& peer, std::string_view body) {
  if (request_.target() >= job_.phases.size()) return Malformed();
  DenseTable& net = store_.net(request_.target());
  const size_t first = request_.first();
  if (!net.HoldsBlocks(first, request_.count()) ||
      request_.count() > kMaxBodyBytes / sizeof(float)) {
    return Malformed();
  }
  const std::span<float> weights = net.Weights(first, request_.count());
  if (request_.op() == Request::PULL_WEIGHTS) {
    reply_body_ = AsBytes(weights);
    return {};
  }
  ArrayReader arrays(body);
  const auto values = arrays.Take<float>(weights.size());
  if (!arrays.complete()) return Malformed();
  if (request_.op() == Request::SET_WEIGHTS) {
    std::copy(values.begin(), values.end(), weights.begin());
  } else if (sync()) {
    held_.HoldWeights(*peer.worker, request_.target(), first, values);
  } else {
    if (request_.examples() == 0) return Malformed();
    return net.Update(first, values, request_.examples(), Moment());
  }
  return {};
}

Status Server::HandleSummary(const Peer& peer, std::string_view body) {
  if (request_.target() >= job_.phases.size()) return Malformed();
  DenseTable& net = store_.net(request_.target());
  const size_t first = request_.first();
  if (first > net.summary().size() ||
      request_.count() > std::min(net.summary().size() - first, kMaxBodyBytes / sizeof(double))) {
    return Malformed();
  }
  const std::span<double> summary = net.summary().subspan(first, request_.count());
  if (request_.op() == Request::PULL_SUMMARY) {
    reply_body_ = AsBytes(summary);
    return {};
  }
  ArrayReader arrays(body);
  const auto values = arrays.Take<double>(summary.size());
  if (!arrays.complete()) return Malformed();
  if (request_.op() == Request::SET_SUMMARY) {
    std::copy(values.begin(), values.end(), summary.begin());
  } else if (sync()) {
    held_.HoldSummary(*peer.worker, request_.target(), first, values);
  } else {
    net.UpdateSummary(first, values);
  }
  return {};
}

Status Server::EndStep(Peer& peer) {
  if (!sync() || request_.target() >= job_.phases.size()) return Malformed();
  PSCTL_TRY(lost_worker_);
  if (waiting_ == 0) {
    step_phase_ = request_.target();
    step_number_ = request_.step();
    step_examples_ = 0;
  } else if (step_phase_ != request_.target() || step_number_ != request_.step()) {
    return Failed("worker {} ends step {}, but others step {}", *peer.worker, request_.step(),
                  step_number_);
  }
  peer.waiting = true;
  step_examples_ += request_.examples();
  if (++waiting_ == job_.train.workers) {
    ReleaseWaiting(held_.Apply(step_phase_, Moment(), step_examples_));
  }
  return {};
}

void Server::ReleaseWaiting(const Status& outcome) {
  for (auto& [link, peer] : peers_) {
    if (std::exchange(peer.waiting, false)) Answer(link, peer.sequence, outcome);
  }
  waiting_ = 0;
}

Status Server::Save() {
  PSCTL_ASSIGN(const auto parts, store_.Save(files_, request_.directory()));
  for (const proto::StoredFile& part : parts) *reply_.add_parts() = part;
  return {};
}

}  // namespace psctl
