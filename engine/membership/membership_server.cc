#include "engine/membership/membership_server.h"

#include <algorithm>
#include <chrono>

#include "engine/base/text.h"
#include "engine/job/subsets.h"
#include "engine/rpc/wire_status.h"

namespace psctl {
namespace {

using proto::Call;
using proto::Notice;

constexpr double kClosingSeconds = 2;
constexpr double kSecondsBetweenRefusals = 10;
constexpr size_t kMaxReplaced = 4096;

}  // namespace

MembershipServer::MembershipServer(const Job& job, Partition partition, Logger& logger,
                                   ServerStats& stats, GenerationFence& fence)
    : job_(job),
      partition_(partition),
      deadline_{job.cluster.deadline_seconds},
      logger_(logger),
      stats_(stats),
      fence_(fence),
      trainers_(job.is_updater ? 0 : job.cluster.trainers),
      silent_seconds_(trainers_.size()) {}

std::optional<Status> MembershipServer::outcome() const {
  const MutexLock lock(mutex_);
  return outcome_;
}

bool MembershipServer::AwaitClosing() {
  MutexLock lock(mutex_);
  const auto deadline = CondVar::After(std::chrono::duration<double>(kTickSeconds));
  while (!IsClosed() && changed_.WaitUntil(lock, deadline)) continue;
  return IsClosed();
}

// After a success, the server stays up until every trainer has learned the outcome or has passed
// its deadline. A trainer that missed the outcome would report a failure.
bool MembershipServer::IsClosed() const {
  if (!outcome_) return false;
  for (size_t rank = 0; outcome_->ok() && rank < processes_.size(); ++rank) {
    if (processes_[rank] != 0 && silent_seconds_[rank] < deadline_.seconds) return false;
  }
  return stats_.members == 0 || closing_seconds_ > kClosingSeconds;
}

bool MembershipServer::RequestStop() {
  const MutexLock lock(mutex_);
  is_stopping_ = true;
  return trainers_.empty() || trainers_[0] == nullptr || !members_[trainers_[0]].in_generation;
}

std::string MembershipServer::Stopping() const {
  if (is_stopping_) return fmt::format("server {}", partition_.index);
  for (const auto& [link, member] : members_) {
    if (member.stopping && member.rank) return fmt::format("trainer {}", *member.rank);
  }
  return "";
}

void MembershipServer::Tell(Link* link, Notice::Kind kind, const Status& status) {
  Notice notice;
  notice.set_kind(kind);
  SetStatus(status, &notice);
  notice.set_attempt(members_[link].attempt);
  notice.set_generation(generation_);
  notice.set_newest_generation(std::max(generation_, fence_.newest()));
  notice.set_deadline_seconds(deadline_.seconds);
  notice.set_stopping(stopping_);
  link->Send(notice, 0);
}

Status MembershipServer::OnFrame(Link* link, const Frame& frame) {
  Call call;
  if (!call.ParseFromArray(frame.header.data(), static_cast<int>(frame.header.size()))) {
    return Unavailable("a call cannot be parsed");
  }
  const MutexLock lock(mutex_);
  Member& member = members_[link];
  if (member.admitted) {
    Handle(link, member, call);
  } else if (call.kind() == Call::HELLO && std::ranges::count(replaced_, call.process()) > 0) {
    const Status status = Failed("another process has taken the place of trainer {}", call.rank());
    Tell(link, Notice::REPLACED, status);
    Refuse(status);
  } else if (call.kind() == Call::HELLO) {
    const Status status = Admit(link, call, frame.body);
    Tell(link, status.ok() ? Notice::BEAT : Notice::REFUSED, status);
    if (!status.ok()) Refuse(status);
    last_refusal_ = status.message();
    if (status.ok() && outcome_) Tell(link, Notice::END, *outcome_);
  }
  return {};
}

Status MembershipServer::CheckHello(const Call& hello) const {
  if (hello.is_client() != job_.is_updater) {
    return InvalidArgument(
        "{}", !hello.is_client()
                  ? "this server's job has [updater], so it serves only the client library"
                  : "the client library needs servers whose job has [updater]");
  }
  if (hello.server() != partition_.index || hello.servers() != partition_.count) {
    return InvalidArgument("this is server {} of {}, not {} of {}; give all the same addresses",
                           partition_.index, partition_.count, hello.server(), hello.servers());
  }
  return {};
}

Status MembershipServer::AdmitTrainer(Link* link, const Call& hello, std::string_view settings) {
  if (hello.trainers() > ClusterSpec::kMaxProcesses || hello.rank() >= hello.trainers() ||
      (hello.trainers() != trainers_.size() && stats_.members > 0)) {
    return InvalidArgument("the job has {} trainers, so there is no trainer {} of {}",
                           trainers_.size(), hello.rank(), hello.trainers());
  }
  const size_t rank = hello.rank();
  PSCTL_TRY(CheckSameSettings(Peer::kServer, job_, settings, fmt::format("trainer {}", rank)));
  // A server that stands alone learns from the first trainer how many there are.
  trainers_.resize(hello.trainers());
  silent_seconds_.resize(hello.trainers());
  if (Link* holder = trainers_[rank]; holder != nullptr) {
    if (members_[holder].process != hello.process()) {
      return Unavailable("another process is trainer {}", rank);
    }
    Remove(holder, Unavailable("it has connected again"));
  }
  processes_.resize(hello.trainers());
  const uint64_t earlier = std::exchange(processes_[rank], hello.process());
  if (earlier != 0 && earlier != hello.process()) replaced_.push_back(earlier);
  if (replaced_.size() > kMaxReplaced) replaced_.pop_front();
  trainers_[rank] = link;
  silent_seconds_[rank] = 0;
  return {};
}

Status MembershipServer::Admit(Link* link, const Call& hello, std::string_view settings) {
  if (outcome_ &&
      (hello.rank() >= processes_.size() || processes_[hello.rank()] != hello.process())) {
    return Unavailable("its job has ended");
  }
  PSCTL_TRY(CheckHello(hello));
  Member member = {.admitted = true, .process = hello.process()};
  if (!hello.is_client()) {
    PSCTL_TRY(AdmitTrainer(link, hello, settings));
    member.rank = hello.rank();
  }
  members_[link] = member;
  ++stats_.members;
  return {};
}

void MembershipServer::Handle(Link* link, Member& member, const Call& call) {
  member.silent_seconds = 0;
  if (member.rank) silent_seconds_[*member.rank] = 0;
  switch (call.kind()) {
    case Call::BEAT:
      member.in_generation = call.generation() != 0;
      member.stopping = call.stopping();
      return Tell(link, Notice::BEAT, {Status::Code::kOk, Absent(0)});
    case Call::END:
      if (!member.rank) return;
      SetOutcome(StatusOf(call));
      processes_[*member.rank] = 0;
      return Tell(link, Notice::FAREWELL);
    case Call::READY:
      if (link == preparer_ && stage_ == Stage::kPreparing) stage_ = Stage::kRunning;
      return Advance();
    case Call::JOIN:
    case Call::LEAVE:
      member.waiting = false;
      // Clients may come and go, but every step needs every trainer, so a trainer that leaves or
      // rejoins ends the generation.
      if (member.rank || (link == preparer_ && stage_ == Stage::kPreparing) ||
          call.generation() == generation_) {
        EndGeneration(call.message());
      }
      newest_reported_ = std::max(newest_reported_, call.newest_generation());
      member.attempt = call.attempt();
      member.waiting = call.kind() == Call::JOIN;
      return Advance();
    default:
      return;
  }
}

void MembershipServer::Advance() {
  if (outcome_) return;
  if (stage_ == Stage::kRunning) {
    for (auto& [link, member] : members_) {
      if (std::exchange(member.waiting, false)) Tell(link, Notice::RUN);
    }
  }
  if (stage_ != Stage::kGathering) return;
  const auto waits = [](const auto& entry) { return entry.second.waiting; };
  const auto waiting = static_cast<size_t>(std::count_if(members_.begin(), members_.end(), waits));
  if (waiting == 0 || waiting < trainers_.size()) return;
  preparer_ = trainers_.empty() ? std::find_if(members_.begin(), members_.end(), waits)->first
                                : trainers_[0];
  stage_ = Stage::kPreparing;
  generation_ = NextGeneration();
  members_[preparer_].waiting = false;
  Tell(preparer_, Notice::PREPARE);
}

// Generation numbers must grow even across a restart of this server. Using the clock ensures that
// even if no member knows the last number, and the members' reports ensure it if the clock has been
// set back.
uint64_t MembershipServer::NextGeneration() const {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::system_clock::now().time_since_epoch());
  return 1 + std::max({generation_, newest_reported_, static_cast<uint64_t>(now.count())});
}

void MembershipServer::EndGeneration(const std::string& reason) {
  if (std::exchange(stage_, Stage::kGathering) == Stage::kGathering || outcome_) return;
  fence_.End(generation_, reason);
  preparer_ = nullptr;
  for (const auto& [link, member] : members_) {
    if (member.admitted && !member.waiting) Tell(link, Notice::LOST, Unavailable("{}", reason));
  }
}

void MembershipServer::SetOutcome(const Status& outcome) {
  if (outcome_) return;
  outcome_ = outcome;
  for (const auto& [link, member] : members_) {
    if (member.admitted) Tell(link, Notice::END, outcome);
  }
}

void MembershipServer::Remove(Link* link, const Status& reason) {
  link->Close(reason);
  const auto entry = members_.extract(link);
  if (entry.empty() || !entry.mapped().admitted) return;
  --stats_.members;
  changed_.SignalAll();
  if (const std::optional<size_t> rank = entry.mapped().rank) {
    trainers_[*rank] = nullptr;
    const std::string loss = fmt::format("lost trainer {}: {}", *rank, reason.message());
    EndGeneration(loss);
    // Only server 0 tells the members that a generation has ended, but every server stops serving
    // it once a trainer is lost.
    if (!outcome_) fence_.End(fence_.newest(), loss);
  } else if (link == preparer_ && stage_ == Stage::kPreparing) {
    EndGeneration("the client that was to initialise has gone");
    Advance();
  }
}

void MembershipServer::OnClose(Link* link, const Status& reason) {
  const MutexLock lock(mutex_);
  Remove(link, reason);
}

std::string MembershipServer::Absent(double seconds) const {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> ranks;
  for (size_t rank = 0; rank < trainers_.size(); ++rank) {
    if (trainers_[rank] == nullptr && silent_seconds_[rank] >= seconds) {
      ranks.push_back(std::to_string(rank));
    }
  }
  if (ranks.size() <= 1) return ranks.empty() ? "" : "trainer " + ranks[0];
  const size_t named = std::min(ranks.size() - 1, kMostNamed);
  const std::string last =
      named + 1 == ranks.size() ? ranks.back() : fmt::format("{} more", ranks.size() - named);
  ranks.resize(named);
  return fmt::format("trainers {} and {}", Join(ranks, ", "), last);
}

void MembershipServer::OnTick() {
  const MutexLock lock(mutex_);
  quiet_seconds_ -= kTickSeconds;
  for (double& seconds : silent_seconds_) seconds += kTickSeconds;
  std::vector<Link*> lapsed;
  for (auto& [link, member] : members_) {
    if ((member.silent_seconds += kTickSeconds) > deadline_.link_timeout()) lapsed.push_back(link);
  }
  for (Link* link : lapsed) {
    Remove(link, Unavailable("no heartbeat for {:.3g} s", deadline_.link_timeout()));
  }
  if (const std::string stopping = Stopping(); stopping != stopping_) {
    stopping_ = stopping;
    for (const auto& [link, member] : members_) {
      if (member.admitted) Tell(link, Notice::BEAT, {Status::Code::kOk, Absent(0)});
    }
  }
  if (outcome_) {
    closing_seconds_ += kTickSeconds;
    return;
  }
  if (const std::string absent = Absent(deadline_.seconds); !absent.empty()) {
    SetOutcome(Failed("server {} has not heard from {} within cluster.deadline_seconds, {} s{}",
                      partition_.index, absent, deadline_.seconds,
                      last_refusal_.empty() ? "" : "; it has refused a peer: " + last_refusal_));
  }
}

void MembershipServer::Refuse(const Status& reason) {
  ++stats_.refused_peers;
  if (quiet_seconds_ > 0) return;
  quiet_seconds_ = kSecondsBetweenRefusals;
  logger_.Warning(fmt::format("server {} refused a peer: {}", partition_.index, reason.message()));
}

void MembershipServer::OnRefused(const Status& reason) {
  const MutexLock lock(mutex_);
  Refuse(reason);
}

}  // namespace psctl
