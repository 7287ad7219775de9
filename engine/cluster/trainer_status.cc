#include "engine/cluster/trainer_status.h"

#include <array>

#include "engine/base/clock.h"

namespace psctl {
namespace {

// One name for each Activity, in order, and then the name for a reader that waits for a time split.
constexpr std::array<std::string_view, 8> kStateNames = {
    "starting", "recovering", "loading", "reading",
    "training", "evaluating", "saving",  "waiting_for_split"};

constexpr std::chrono::milliseconds kWatchInterval(100);

}  // namespace

TrainerStatus::TrainerStatus(Logger& logger, double stall_seconds)
    : logger_(logger),
      stall_seconds_(stall_seconds),
      watchdog_([this](const std::stop_token& stop) { Watch(stop); }) {}

void TrainerStatus::Begin(Activity activity, std::string detail) {
  const MutexLock lock(mutex_);
  activity_ = activity;
  detail_ = std::move(detail);
  last_progress_ = Steady::now();
}

void TrainerStatus::Set(const Position& position) {
  const MutexLock lock(mutex_);
  position_ = position;
}

void TrainerStatus::Set(const Record& record) {
  const MutexLock lock(mutex_);
  record_ = record;
}

TrainerStatus::State TrainerStatus::Describe() const {
  State state;
  state.name = kStateNames.at(static_cast<size_t>(activity_));
  state.description = detail_.empty() ? std::string(state.name) : detail_;
  state.idle_seconds = std::chrono::duration<double>(Steady::now() - last_progress_).count();
  if (activity_ == Activity::kRecovering) {
    state.stalled = state.is_logged = true;
    return state;
  }
  if (activity_ == Activity::kReading) {
    const ReaderStatus::Activity reader = reader_.activity();
    if (!reader.description.empty()) state.description = reader.description;
    if (reader.state != ReaderStatus::State::kReading) {
      state.name = kStateNames.back();
      state.stalled = state.is_logged = reader.state == ReaderStatus::State::kOverdue;
      return state;
    }
  }
  state.stalled = state.idle_seconds > stall_seconds_;
  if (state.stalled) {
    state.description =
        fmt::format("no progress for {:.0f} s while {}", state.idle_seconds, state.description);
  }
  return state;
}

void TrainerStatus::Watch(const std::stop_token& stop) {
  uint64_t seen = 0;
  bool warned = false;
  while (SleepUnlessStopped(stop, kWatchInterval)) {
    MutexLock lock(mutex_);
    // The reader works ahead, so its progress counts only while the trainer waits for it.
    const uint64_t progress =
        activity_ == Activity::kReading ? reader_.progress() : progress_.load();
    if (std::exchange(seen, progress) != progress) last_progress_ = Steady::now();
    const State state = Describe();
    const bool warns = state.stalled && !state.is_logged;
    if (std::exchange(warned, warns) || !warns) continue;
    lock.Unlock();
    logger_.Warning(state.description);
  }
}

TrainerStatus::Health TrainerStatus::health() const {
  const MutexLock lock(mutex_);
  const State state = Describe();
  const bool shut = record_ && !record_->gate_fault.empty();
  return {state.stalled,
          state.description + (shut ? "; the gate is shut, because " + record_->gate_fault : "")};
}

void TrainerStatus::AddMetrics(MetricsPage* page) const {
  const auto add = [page](std::string_view name, auto value, std::string_view help) {
    page->Begin(fmt::format("psctl_trainer_{}", name), help);
    page->Add(value);
  };
  const double now = SystemClock().UnixTime();
  const MutexLock lock(mutex_);
  const State state = Describe();
  page->Begin("psctl_trainer_state", "1 for what the trainer is doing.");
  for (const std::string_view name : kStateNames) {
    page->Add(name == state.name ? 1 : 0, fmt::format("state=\"{}\"", name));
  }
  add("stalled", state.stalled ? 1 : 0, "1 while /healthz reports a stall.");
  add("idle_seconds", state.idle_seconds, "Since the trainer last got on.");
  add("passes", position_.passes, "Passes that the run has ended.");
  add("examples", position_.examples, "Rows that the run has trained on.");
  if (position_.data_time) {
    add("lag_seconds", now - *position_.data_time,
        "Since the end of the last pass's splits, in UTC.");
  }
  if (!record_) return;
  add("checkpoint_passes", record_->checkpoint_passes, "Passes in the newest checkpoint.");
  add("checkpoint_age_seconds", now - record_->checkpoint_time, "Since that was saved.");
  add("version", record_->version, "The newest published version, or 0.");
  add("version_passes", record_->version_passes, "Passes in that version.");
  if (copied_version_ >= 0) {
    add("copied_version", copied_version_.load(), "The newest version known to be in publish.to.");
  }
  add("gate_open", record_->gate_fault.empty() ? 1 : 0,
      "0 while the gate rejects passes or holds versions back.");
  add("rejected_passes_total", rejected_passes_.load(), "Passes that the gate kept from training.");
  add("lost_splits_total", lost_time_splits_.load(),
      "Splits that were missing, unreadable or misnamed.");
}

}  // namespace psctl
