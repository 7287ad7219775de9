#include "engine/membership/membership_client.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/rpc/secret.h"
#include "engine/rpc/wire_status.h"

namespace psctl {
namespace {

using proto::Call;
using proto::Notice;

constexpr std::chrono::duration<double> kTick(kTickSeconds);
constexpr double kRedialSeconds = 0.1;
// Redial after this long, because TCP's own retries back off exponentially.
constexpr double kMaxDialSeconds = 5;
constexpr double kFarewellSeconds = 2;
constexpr int64_t kSecondsBeforeLogging = 3;  // How long Join waits before it logs what it awaits.
constexpr double kSlowLookupSeconds = 1;
constexpr int kTicksPerSecond = static_cast<int>(1 / kTickSeconds);

Call MakeCall(Call::Kind kind, const Status& status = {}) {
  Call call;
  call.set_kind(kind);
  SetStatus(status, &call);
  return call;
}

}  // namespace

Result<std::unique_ptr<MembershipClient>> MembershipClient::Start(Transport& transport,
                                                                  Options options) {
  if (options.settings.size() > kMaxBodyBytes) {
    return InvalidArgument("the job is too large to send");
  }
  std::unique_ptr<MembershipClient> membership(new MembershipClient(transport, std::move(options)));
  PSCTL_ASSIGN(membership->dialer_, transport.NewDialer());
  membership->process_ = Load<uint64_t>(RandomSecret().data());
  {
    const MutexLock lock(membership->mutex_);
    for (size_t index = 0; index < membership->options_.servers; ++index) {
      membership->remotes_.emplace_back(*membership, index).link_seconds = kRedialSeconds;
    }
  }
  membership->thread_ = std::thread([self = membership.get()] {
    for (uint64_t ticks = 0;; self->dialer_->Wait()) {
      const MutexLock lock(self->mutex_);
      if (self->quitting_) return;
      const uint64_t before = std::exchange(ticks, self->dialer_->ticks());
      self->Advance(static_cast<double>(ticks - before) * kTickSeconds);
    }
  });
  return membership;
}

MembershipClient::~MembershipClient() {
  if (!thread_.joinable()) return;
  {
    MutexLock lock(mutex_);
    const bool succeeded = outcome_ && outcome_->ok();
    const auto deadline = CondVar::After(
        std::chrono::duration<double>(succeeded ? options_.deadline.seconds : kFarewellSeconds));
    while (MustTellAnyServer() && changed_.WaitUntil(lock, deadline)) continue;
    quitting_ = true;
  }
  dialer_->Wake();
  thread_.join();
  for (Remote& remote : remotes_) {
    if (remote.lookup.joinable()) remote.lookup.join();
  }
  dialer_.reset();
}

Result<std::optional<MembershipClient::Admission>> MembershipClient::Join(
    const std::function<bool()>& cancelled) {
  MutexLock lock(mutex_);
  Abandon(Unavailable("a member has started again"), false);
  for (int64_t ticks = 1;; ++ticks) {
    if (outcome_) {
      PSCTL_TRY(*outcome_);
      return std::optional<Admission>();
    }
    if (cancelled && cancelled()) return Stopped("stopped");
    if (!lost_.ok() || !wants_to_join_) {
      ++attempt_;
      lost_ = {};
      admission_.reset();
      may_fail_ = joined_ = false;
      wants_to_join_ = true;
      dialer_->Wake();
    }
    if (admission_) break;
    changed_.WaitFor(lock, kTick);
    if (ticks % kTicksPerSecond != 0 || admission_) continue;
    const bool admitted = joined_ && lost_.ok() && !outcome_;
    const std::string awaited = Awaited();
    lock.Unlock();  // Both of these may write to a slow file system.
    if (ticks == kSecondsBeforeLogging * kTicksPerSecond && options_.logger != nullptr) {
      options_.logger->Info("waiting for " + awaited);
    }
    if (options_.while_waiting) options_.while_waiting(admitted);
    lock.Lock();
  }
  Cluster cluster = {&transport_, {}, admission_->generation(), [this] { return Check(); }};
  for (const Remote& remote : remotes_) cluster.servers.push_back(remote.dialled);
  return std::optional(Admission{std::move(cluster), admission_->kind() == Notice::PREPARE});
}

std::string MembershipClient::Awaited() const {
  for (const Remote& remote : remotes_) {
    if (remote.admitted) continue;
    const std::string fault = remote.DescribeFault();
    return remote.Name() + (fault.empty() ? "" : ": " + fault);
  }
  return absent_.empty() ? "the servers to be prepared" : absent_;
}

bool MembershipClient::ended() const {
  const MutexLock lock(mutex_);
  return outcome_.has_value();
}

// Whether a server still needs to be told the outcome. A server that missed a successful outcome
// would report a failure, so in that case it is worth reconnecting.
bool MembershipClient::MustTellOutcome(const Remote& remote) const {
  return outcome_ && tells_outcome_ && !remote.done && (remote.admitted || outcome_->ok());
}

bool MembershipClient::MustTellAnyServer() const {
  for (const Remote& remote : remotes_) {
    if (MustTellOutcome(remote)) return true;
  }
  return false;
}

void MembershipClient::Ready() {
  const MutexLock lock(mutex_);
  outbox_.push_back(MakeCall(Call::READY));
  dialer_->Wake();
}

void MembershipClient::Leave(const Status& reason, bool lost_for_all) {
  const MutexLock lock(mutex_);
  Abandon(reason, lost_for_all);
  dialer_->Wake();
}

void MembershipClient::End(const Status& outcome) {
  const MutexLock lock(mutex_);
  SetOutcome(outcome, true);
  dialer_->Wake();
}

Status MembershipClient::AwaitEnd() {
  MutexLock lock(mutex_);
  while (!outcome_ && lost_.ok()) changed_.Wait(lock);
  return outcome_.value_or(lost_);
}

void MembershipClient::AnnounceStop() {
  const MutexLock lock(mutex_);
  if (!std::exchange(is_stopping_, true)) dialer_->Wake();
}

std::string MembershipClient::StoppingPeer() const {
  const MutexLock lock(mutex_);
  for (const Remote& remote : remotes_) {
    if (!remote.stopping.empty()) return remote.stopping;
  }
  return "";
}

Status MembershipClient::Check() const {
  if (!may_fail_) return {};
  const MutexLock lock(mutex_);
  // The end itself is for Join to report, so that it is never taken for this member's own failure.
  return outcome_ && !outcome_->ok() ? Unavailable("{}", outcome_->message()) : lost_;
}

void MembershipClient::Abandon(const Status& reason, bool lost_for_all) {
  if (!joined_ || !lost_.ok()) return;
  lost_ = Unavailable("{}", reason.message());
  may_fail_ = true;
  outbox_.push_back(MakeCall(Call::LEAVE, reason));
  if (lost_for_all && admission_) outbox_.back().set_generation(admission_->generation());
  changed_.SignalAll();
}

void MembershipClient::SetOutcome(const Status& outcome, bool tell) {
  if (outcome_) return;
  outcome_ = outcome;
  tells_outcome_ = tell && !options_.is_client;
  may_fail_ = true;
  changed_.SignalAll();
}

void MembershipClient::Advance(double seconds) {
  Call beat = MakeCall(Call::BEAT);
  beat.set_stopping(is_stopping_);
  if (admission_ && lost_.ok()) beat.set_generation(admission_->generation());
  const bool has_news = beat.SerializeAsString() != last_beat_;
  if (has_news) last_beat_ = beat.SerializeAsString();
  for (Remote& remote : remotes_) {
    if (has_news) remote.beat_seconds += remote.beat_interval;
    MaintainLink(remote, seconds, beat);
  }
  const auto admitted = [](const Remote& remote) {
    return remote.admitted && remote.stopping.empty();
  };
  if (wants_to_join_ && !joined_ && std::all_of(remotes_.begin(), remotes_.end(), admitted)) {
    joined_ = true;
    outbox_.push_back(MakeCall(Call::JOIN));
    outbox_.back().set_attempt(attempt_);
    outbox_.back().set_newest_generation(newest_generation_);
  }
  for (const Call& call : std::exchange(outbox_, {})) {
    if (remotes_[0].admitted && !outcome_) remotes_[0].link->Send(call, 0);
  }
}

void MembershipClient::MaintainLink(Remote& remote, double seconds, const Call& beat) {
  const Deadline deadline = options_.deadline;
  remote.silent_seconds += seconds;
  remote.link_seconds += seconds;
  remote.beat_seconds += seconds;
  if (remote.link == nullptr) {
    const bool wanted = !outcome_ || MustTellOutcome(remote);
    if (wanted && !remote.untried.empty()) {
      Dial(remote);
    } else if (wanted && !remote.looking_up && remote.link_seconds >= kRedialSeconds) {
      StartLookup(remote);
    }
  } else if (!remote.admitted) {
    if (remote.link_seconds > std::min(deadline.link_timeout(), kMaxDialSeconds)) {
      DropLink(remote, Unavailable("it does not answer"));
    }
  } else if (remote.link_seconds > deadline.link_timeout()) {
    DropLink(remote, Unavailable("no heartbeat for {:.3g} s", deadline.link_timeout()));
  } else if (outcome_ && tells_outcome_ && !std::exchange(remote.told_end, true)) {
    remote.link->Send(MakeCall(Call::END, *outcome_), 0);
  } else if (remote.beat_seconds >= remote.beat_interval) {
    remote.beat_seconds = 0;
    remote.link->Send(beat, 0);
  }
  if (remote.silent_seconds > deadline.seconds) {
    SetOutcome(Failed("{} has not answered within the deadline of {} s: {}", remote.Name(),
                      deadline.seconds, remote.DescribeFault()),
               true);
  }
}

void MembershipClient::StartLookup(Remote& remote) {
  remote.link_seconds = 0;
  remote.dialled_after_end = outcome_.has_value();
  remote.looking_up = true;
  if (remote.lookup.joinable()) remote.lookup.join();  // It has released the mutex for good.
  remote.lookup = std::thread([this, &remote] { LookUp(remote); });
}

void MembershipClient::LookUp(Remote& remote) {
  auto address = options_.locate(remote.index);
  auto numeric = address.ok() ? transport_.Resolve(*address) : address.status();
  const MutexLock lock(mutex_);
  remote.looking_up = false;
  remote.link_seconds = 0;
  if (address.ok()) remote.address = *address;
  if (numeric.ok()) {
    remote.untried = std::move(*numeric);
    // An address that drops packets costs a whole timeout, so try the last working address first.
    std::stable_partition(remote.untried.begin(), remote.untried.end(),
                          [&](const Address& each) { return each == remote.last_good; });
    dialer_->Wake();
    return;
  }
  remote.fault = numeric.status();
  // Failing to read the server's address does not prove that the server is gone.
  const bool gone = address.ok() || address.status().code() == Status::Code::kNotFound;
  remote.done = remote.dialled_after_end && gone;
  changed_.SignalAll();
}

void MembershipClient::Dial(Remote& remote) {
  remote.link_seconds = 0;
  remote.told_end = false;
  remote.dialled = remote.untried.front();
  remote.untried.erase(remote.untried.begin());
  remote.link = dialer_->Dial(remote.dialled, Lane::kControl, &remote);
  Call hello = MakeCall(Call::HELLO);
  hello.set_is_client(options_.is_client);
  hello.set_process(process_);
  hello.set_rank(static_cast<uint32_t>(options_.rank));
  hello.set_trainers(static_cast<uint32_t>(options_.trainers));
  hello.set_server(static_cast<uint32_t>(remote.index));
  hello.set_servers(static_cast<uint32_t>(remotes_.size()));
  const std::string& settings = options_.settings;
  settings.copy(remote.link->Send(hello, settings.size()), settings.size());
}

void MembershipClient::HandleNotice(Remote& remote, const Notice& notice) {
  if (notice.kind() == Notice::REPLACED) {
    SetOutcome(Failed("{}", notice.message()), false);
    return DropLink(remote, Unavailable("{}", notice.message()));
  }
  if (notice.kind() == Notice::REFUSED) {
    remote.done = remote.done || remote.dialled_after_end;
    const Status refusal = StatusOf(notice).At("it refuses");
    const bool final = refusal.code() != Status::Code::kUnavailable;
    return DropLink(remote, final ? InvalidArgument("{}", refusal.message()) : refusal);
  }
  remote.admitted = true;
  remote.fault = {};
  remote.stopping = notice.stopping();
  remote.untried.clear();
  remote.last_good = remote.dialled;
  newest_generation_ = std::max(newest_generation_, notice.newest_generation());
  remote.silent_seconds = remote.link_seconds = 0;
  remote.beat_interval =
      std::min(options_.deadline.beat(), Deadline{notice.deadline_seconds()}.beat());
  const bool for_this_attempt = joined_ && notice.attempt() == attempt_ && lost_.ok();
  if (notice.kind() == Notice::BEAT) {
    if (remote.index == 0) absent_ = notice.message();
    return;
  }
  if (notice.kind() == Notice::FAREWELL) {
    remote.done = true;
  } else if (notice.kind() == Notice::END) {
    SetOutcome(StatusOf(notice), true);
  } else if (for_this_attempt && notice.kind() == Notice::LOST) {
    lost_ = Unavailable("{}", notice.message());
    may_fail_ = true;
  } else if (for_this_attempt) {
    admission_ = notice;
  }
  changed_.SignalAll();
}

void MembershipClient::DropLink(Remote& remote, const Status& reason) {
  std::exchange(remote.link, nullptr)->Close(reason);
  remote.fault = reason;
  remote.stopping.clear();
  remote.link_seconds = 0;
  if (std::exchange(remote.admitted, false)) Abandon(reason.At("lost " + remote.Name()), false);
  // Do not report this failure to the servers: a misconfigured process must not end the job for the
  // others.
  if (reason.code() != Status::Code::kUnavailable && options_.addresses_are_fixed) {
    SetOutcome(reason.At(remote.Name()), false);
  }
  changed_.SignalAll();
}

Status MembershipClient::Remote::OnFrame(Link* from, const Frame& frame) {
  Notice notice;
  if (!notice.ParseFromArray(frame.header.data(), static_cast<int>(frame.header.size()))) {
    return Unavailable("a notice cannot be parsed");
  }
  const MutexLock lock(membership.mutex_);
  if (from == link) membership.HandleNotice(*this, notice);
  return {};
}

void MembershipClient::Remote::OnClose(Link* closed, const Status& reason) {
  const MutexLock lock(membership.mutex_);
  if (closed != link) return;
  done = done || (dialled_after_end && !admitted && untried.empty());
  membership.DropLink(*this, reason);
}

std::string MembershipClient::Remote::DescribeFault() const {
  const bool slow = looking_up && link_seconds >= kSlowLookupSeconds;
  return slow ? "its address is still being looked up" : fault.message();
}

std::string MembershipClient::Remote::Name() const {
  return fmt::format("server {}{}", index, address.port == 0 ? "" : " at " + address.ToString());
}

}  // namespace psctl
