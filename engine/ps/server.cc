#include "engine/ps/server.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/ps/optimizer_states.h"
#include "engine/rpc/frame_buffer.h"
#include "engine/rpc/wire_status.h"
#include "engine/store/admin_commands.h"

namespace psctl {
namespace {

using Request = proto::Request;

constexpr size_t kMaxWorkers = 1 << 16;

bool IsWorkers(Request::Op op) {
  return op == Request::PUSH_ROWS || op == Request::PUSH_WEIGHTS ||
         op == Request::PUSH_NORM_STATS || op == Request::END_STEP || op == Request::PACE ||
         op == Request::END_PHASE_RUN || op == Request::PUSH_ROW_STATES ||
         op == Request::DECAY_ROWS;
}

}  // namespace

Server::Generation::Generation(const Options& options, const Request& reset,
                               std::vector<NetShape> nets)
    : number(reset.generation()),
      setup(reset.setup()),
      shapes(std::move(nets)),
      store(options.files, options.run, options.job, shapes, options.partition),
      joined(setup.workers()),
      limiter(setup.workers(), setup.max_staleness()),
      relay(setup.trainers()),
      held(store, setup.sync() ? setup.workers() : 0) {}

Status Server::OnFrame(Link* link, const Frame& frame) {
  Peer& peer = peers_[link];
  if (!request_.ParseFromArray(frame.header.data(), static_cast<int>(frame.header.size()))) {
    return Unavailable("a request cannot be parsed");
  }
  if (peer.awaits != Request::OP_UNSET) return Unavailable("a request came before a reply");
  ++stats_.requests;
  stats_.received_bytes += FrameBytes(frame.header.size(), frame.body.size());
  peer.generation = request_.generation();

  Status status;
  reply_body_ = {};
  answers_later_ = false;
  if (request_.sequence() != peer.sequence + 1) {
    status = Unavailable("request {} came after request {}", request_.sequence(), peer.sequence);
  } else {
    ++peer.sequence;
    status = CheckGeneration();
    if (status.ok()) status = Handle(link, peer, frame.body);
  }
  if (!answers_later_) Answer(link, request_.sequence(), status, reply_body_);
  return {};
}

Status Server::CheckGeneration() const {
  if (request_.op() == Request::RESET || request_.op() == Request::DESCRIBE) return {};
  if (now_ != nullptr && now_->number == request_.generation()) return fence_.Check(now_->number);
  return Unavailable("server {} has been {} since this generation began", options_.partition.index,
                     now_ == nullptr ? "restarted" : "reset");
}

void Server::OnClose(Link* link, const Status& reason) {
  const auto entry = peers_.extract(link);
  if (entry.empty() || now_ == nullptr) return;
  if (const auto save = entry.mapped().save) updater_run_->AbandonSave(*save);
  std::erase_if(now_->awaiting_messages,
                [link](const auto& waiting) { return waiting.second == link; });
  const std::optional<size_t> worker = entry.mapped().worker;
  if (!worker || !now_->lost_worker.ok()) return;
  now_->lost_worker = Unavailable("worker {} has left: {}", *worker, reason.message());
  for (const Request::Op op : {Request::END_STEP, Request::PACE}) {
    Release(op, now_->lost_worker, [](const Peer& /*peer*/) { return true; });
  }
}

void Server::OnTick() {
  for (size_t i = 0; now_ != nullptr && i < stats_.rows.size(); ++i) {
    stats_.rows[i] = now_->store.table(i).size();
    stats_.evicted_rows[i] = now_->store.table(i).evicted_for_room();
  }
}

void Server::Answer(Link* link, uint64_t sequence, const Status& status, std::string_view body) {
  if (!status.ok()) {
    ++stats_.failed_requests;
    reply_.Clear();
    SetStatus(status, &reply_);
    body = {};
  }
  reply_.set_sequence(sequence);
  if (reply_.ByteSizeLong() > kMaxHeaderBytes) {
    return Answer(link, sequence, Failed("the reply is too large"));
  }
  stats_.sent_bytes += FrameBytes(reply_.GetCachedSize(), body.size());
  std::copy(body.begin(), body.end(), link->Send(reply_, body.size()));
  reply_.Clear();
}

template <typename May>
void Server::Release(Request::Op op, const Status& outcome, May may) {
  for (auto& [link, peer] : peers_) {
    if (peer.awaits != op || !may(peer)) continue;
    peer.awaits = Request::OP_UNSET;
    Answer(link, peer.sequence, outcome);
  }
}

psctl_step Server::Moment() {
  if (now_->serves_clients()) return now_->store.Moment(++now_->updates);
  return now_->store.Moment(request_.step(), request_.rate_scale());
}

Status Server::Handle(Link* link, Peer& peer, std::string_view body) {
  if (IsWorkers(request_.op()) && !peer.worker &&
      (!now_->serves_clients() || request_.op() >= Request::END_STEP)) {
    return Failed("only a worker may push");
  }
  if (request_.op() == Request::PUSH_NET_STATE && now_->serves_clients()) {
    return Failed("only a trainer may push an optimizer's state");
  }
  switch (request_.op()) {
    case Request::JOIN:
      return Join(peer);
    case Request::PULL_ROWS:
      return PullRows(body);
    case Request::PREFETCH_ROWS:
      return PrefetchRows(body);
    case Request::PUSH_ROWS:
      return PushRows(peer, body);
    case Request::DECAY_ROWS:
      return DecayRows();
    case Request::PULL_WEIGHTS:
    case Request::PUSH_WEIGHTS:
    case Request::SET_WEIGHTS:
      return HandleWeights(peer, body);
    case Request::PULL_NORM_STATS:
    case Request::PUSH_NORM_STATS:
    case Request::SET_NORM_STATS:
      return HandleNormStats(peer, body);
    case Request::PULL_ROW_STATES:
    case Request::PUSH_ROW_STATES:
    case Request::PULL_NET_STATE:
    case Request::PUSH_NET_STATE: {
      PSCTL_ASSIGN(reply_body_, AnswerStateRequest(request_, body, now_->setup.workers(),
                                                   &now_->store, &pulled_));
      return {};
    }
    case Request::END_STEP:
      return EndStep(peer);
    case Request::PACE:
    case Request::END_PHASE_RUN:
      return Pace(peer);
    case Request::POST:
    case Request::AWAIT_MESSAGES:
    case Request::TAKE_MESSAGES:
      return HandleRelay(link, peer, body);
    case Request::RESET:
      return Reset();
    case Request::DESCRIBE:
    case Request::BEGIN_SAVE:
    case Request::END_SAVE:
      return HandleUpdater(peer, body);
    default:
      return HandleAdminCommand();
  }
}

Status Server::Reset() {
  const proto::Setup& setup = request_.setup();
  if (setup.workers() > kMaxWorkers || setup.trainers() > setup.workers()) {
    return InvalidArgument("a job may have at most {} workers in all", kMaxWorkers);
  }
  std::vector<NetShape> shapes = options_.shapes;
  if (job().is_updater) {
    if (setup.workers() > 0 || setup.sync()) return Malformed();
    PSCTL_ASSIGN(shapes.at(0), ShapeOfParameters(setup.parameters()));
  } else if (setup.workers() == 0) {
    return Malformed();
  }
  PSCTL_TRY(fence_.Begin(request_.generation()));
  for (auto& [link, peer] : peers_) {
    if (peer.generation != request_.generation() || peer.awaits != Request::OP_UNSET) {
      link->Close(Unavailable("a new generation has begun"));
    }
    peer.worker.reset();
    peer.awaits = Request::OP_UNSET;
  }
  if (now_ == nullptr || now_->number != request_.generation()) ++stats_.generations;
  now_.reset();  // Free the old tables first, so that two sets are never in memory.
  now_ = std::make_unique<Generation>(options_, request_, std::move(shapes));
  reply_.set_has_saved(stats_.saves > 0);
  return {};
}

Status Server::Join(Peer& peer) {
  const size_t worker = request_.worker();
  if (worker >= now_->joined.size() || peer.worker) return Malformed();
  if (now_->joined[worker]) return Unavailable("worker {} has joined already", worker);
  now_->joined[worker] = true;
  peer.worker = worker;
  return {};
}

Status Server::PullRows(std::string_view body) {
  if (request_.target() >= job().tables.size()) return Malformed();
  ArrayReader arrays(body);
  const auto keys = arrays.Take<uint64_t>(request_.count());
  const size_t floats = keys.size() * job().tables[request_.target()].pull_width();
  if (!arrays.complete() || floats * sizeof(float) > kMaxBodyBytes) return Malformed();
  stats_.pulled_keys += keys.size();
  AtLeast(floats, &pulled_);
  reply_body_ = AsBytes(std::span(pulled_).first(floats));
  return now_->store.table(request_.target()).Pull(keys, pulled_.data());
}

Status Server::PrefetchRows(std::string_view body) {
  ArrayReader arrays(body);
  const auto keys = arrays.Take<uint64_t>(request_.count());
  if (request_.target() >= job().tables.size() || !arrays.complete()) return Malformed();
  now_->store.table(request_.target()).Prefetch(keys);
  return {};
}

Status Server::PushRows(const Peer& peer, std::string_view body) {
  if (request_.target() >= job().tables.size()) return Malformed();
  SparseTable& table = now_->store.table(request_.target());
  ArrayReader arrays(body);
  const PushView push = PushView::Take(table.layout(), request_.count(), &arrays);
  if (!arrays.complete()) return Malformed();
  stats_.pushed_keys += push.keys.size();
  if (now_->setup.sync()) {
    return now_->held.HoldRows(peer.worker.value_or(0), request_.target(), push);
  }
  if (!request_.differences()) return table.Push(push, Moment(), request_.add_counts());
  if (table.accessor().functions().add_differences == nullptr) return Malformed();
  return table.Push(push, Moment(), request_.add_counts(), SparseTable::Values::kDifferences);
}

Status Server::DecayRows() {
  if (now_->setup.sync() || request_.target() >= job().phases.size()) return Malformed();
  return now_->store.Decay(request_.target(), Moment(), request_.examples());
}

Status Server::HandleWeights(const Peer& peer, std::string_view body) {
  if (request_.target() >= job().phases.size()) return Malformed();
  DenseTable& net = now_->store.net(request_.target());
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
  } else if (now_->setup.sync()) {
    now_->held.HoldWeights(peer.worker.value_or(0), request_.target(), first, values);
  } else if (request_.differences()) {
    AddTo(values, weights.data());
  } else {
    if (request_.examples() == 0) return Malformed();
    return net.Update(first, values, request_.examples(), Moment());
  }
  return {};
}

Status Server::HandleNormStats(const Peer& peer, std::string_view body) {
  if (request_.target() >= job().phases.size()) return Malformed();
  DenseTable& net = now_->store.net(request_.target());
  const size_t first = request_.first();
  if (first > net.norm_stats().size() ||
      request_.count() >
          std::min(net.norm_stats().size() - first, kMaxBodyBytes / sizeof(double))) {
    return Malformed();
  }
  const std::span<double> norm_stats = net.norm_stats().subspan(first, request_.count());
  if (request_.op() == Request::PULL_NORM_STATS) {
    reply_body_ = AsBytes(norm_stats);
    return {};
  }
  ArrayReader arrays(body);
  const auto values = arrays.Take<double>(norm_stats.size());
  if (!arrays.complete()) return Malformed();
  if (request_.op() == Request::SET_NORM_STATS) {
    std::copy(values.begin(), values.end(), norm_stats.begin());
  } else if (now_->setup.sync()) {
    now_->held.HoldNormStats(peer.worker.value_or(0), request_.target(), first, values);
  } else {
    net.UpdateNormStats(first, values);
  }
  return {};
}

Status Server::EndStep(Peer& peer) {
  Generation& now = *now_;
  if (!now.setup.sync() || request_.target() >= job().phases.size()) return Malformed();
  PSCTL_TRY(now.lost_worker);
  if (now.ended == 0) {
    now.step_phase = request_.target();
    now.step_number = request_.step();
    now.step_examples = 0;
  } else if (now.step_phase != request_.target() || now.step_number != request_.step()) {
    return Failed("worker {} ends step {}, but others step {}", peer.worker.value_or(0),
                  request_.step(), now.step_number);
  }
  peer.awaits = Request::END_STEP;
  answers_later_ = true;
  now.step_examples += request_.examples();
  if (++now.ended < now.setup.workers()) return {};
  now.ended = 0;
  Release(Request::END_STEP, now.held.Apply(now.step_phase, Moment(), now.step_examples),
          [](const Peer& /*peer*/) { return true; });
  return {};
}

Status Server::Pace(Peer& peer) {
  StalenessLimiter& limiter = now_->limiter;
  const size_t worker = peer.worker.value_or(0);
  const bool pushed = request_.op() == Request::PACE;
  if (pushed ? limiter.CountPush(worker) : limiter.EndPhaseRun(worker)) {
    Release(Request::PACE, {},
            [&limiter](const Peer& other) { return limiter.MayGoOn(other.worker.value_or(0)); });
  }
  if (!pushed || limiter.MayGoOn(worker)) return {};
  PSCTL_TRY(now_->lost_worker);
  peer.awaits = Request::PACE;
  answers_later_ = true;
  return {};
}

Status Server::HandleRelay(Link* link, Peer& peer, std::string_view body) {
  if (!now_->relay.Knows(request_)) return Malformed();
  if (request_.op() == Request::TAKE_MESSAGES) {
    if (request_.from() >= peer.inbox.size()) return Malformed();
    answers_later_ = true;
    Answer(link, peer.sequence, {}, std::exchange(peer.inbox[request_.from()].bytes, {}));
    return {};
  }
  const std::pair box(request_.target(), request_.to());
  if (request_.op() == Request::POST) {
    PSCTL_TRY(now_->relay.Post(request_, body));
  } else {
    if (!now_->awaiting_messages.emplace(box, link).second) return Malformed();
    peer.awaits = Request::AWAIT_MESSAGES;
    answers_later_ = true;
  }
  const auto waiting = now_->awaiting_messages.find(box);
  if (waiting == now_->awaiting_messages.end()) return {};
  Peer& addressee = peers_[waiting->second];
  addressee.inbox = now_->relay.Collect(box.first, box.second);
  if (addressee.inbox.empty()) return {};
  std::vector<uint32_t> sizes;
  for (const MessageRelay::Piece& piece : addressee.inbox) {
    sizes.push_back(static_cast<uint32_t>(piece.bytes.size()));
    if (piece.more) reply_.set_more(true);
  }
  addressee.awaits = Request::OP_UNSET;
  Answer(waiting->second, addressee.sequence, {}, AsBytes(sizes));
  now_->awaiting_messages.erase(waiting);
  return {};
}

Status Server::HandleUpdater(Peer& peer, std::string_view body) {
  if (request_.op() == Request::DESCRIBE) {
    if (!job().is_updater) return {};
    if (now_ != nullptr) {
      reply_.set_generation(now_->number);
      *reply_.mutable_setup() = now_->setup;
    }
    return DescribeUpdater(options_.files, job(), options_.run, &reply_);
  }
  if (updater_run_ == nullptr) return Malformed();
  if (request_.op() == Request::END_SAVE) {
    return updater_run_->EndSave(request_.step(), now_->shapes[0], now_->updates, body);
  }
  if (peer.save) updater_run_->AbandonSave(*peer.save);
  PSCTL_TRY(updater_run_->BeginSave(&reply_));
  peer.save = reply_.checkpoint_number();
  return {};
}

Status Server::HandleAdminCommand() {
  PSCTL_TRY(RunAdminCommand(options_.files, options_.run, request_, &now_->store, &reply_));
  if (request_.op() == Request::SAVE) ++stats_.saves;
  if (request_.op() == Request::LOAD) now_->updates = now_->store.loaded_steps();
  return {};
}

}  // namespace psctl
