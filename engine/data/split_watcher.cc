#include "engine/data/split_watcher.h"

namespace psctl {
namespace {

// A folder further ahead says nothing of a split. Otherwise one with a wrong year would make the
// job give up on all until then.
constexpr int64_t kHorizonMinutes = 7 * kDayMinutes;

// Splits that are written side by side may be done in any order.
constexpr double kSecondsBeforeWarning = 5;

constexpr size_t kMaxGivenUp = 300;

}  // namespace

Status SplitWatcher::Pause() const {
  constexpr double kSliceSeconds = 0.05;
  for (double left = job_.online->poll_seconds; left > 0; left -= kSliceSeconds) {
    if (world_.cancelled()) return Stopped("stopped");
    if (check_) PSCTL_TRY(check_());
    clock_.Sleep(std::min(left, kSliceSeconds));
  }
  return {};
}

Result<int64_t> SplitWatcher::AwaitFirstSplit() {
  for (bool first = true;; first = false) {
    PSCTL_ASSIGN(const std::vector<int64_t> splits, folders_.List({0, INT64_MAX}, 1));
    if (!splits.empty()) return splits[0];
    if (first) {
      world_.logger->Info("waiting for a folder like 20141021/0000 in " +
                          job_.data.train.patterns[0]);
    }
    PSCTL_TRY(Pause());
  }
}

Result<SplitWatcher::Ahead> SplitWatcher::LookAhead(int64_t split, double waited) {
  const double now = clock_.Now();
  done_since_.erase(done_since_.begin(), done_since_.upper_bound(split));
  PSCTL_ASSIGN(auto later, folders_.List({split + 1, split + kHorizonMinutes}));
  if (later.empty()) {
    PSCTL_ASSIGN(later, folders_.List({split + 1, INT64_MAX}, 1));
  }
  Ahead ahead;
  std::optional<double> longest;
  for (const int64_t each : later) {
    if (!done_since_.contains(each) && !folders_.IsDone(each)) continue;
    const double seconds = now - done_since_.emplace(each, now).first->second;
    if (!ahead.first) ahead.first = each;
    if (each >= split + kHorizonMinutes) break;
    // One alone may have a wrong date. So it speaks only for the day before it, and each of those
    // splits gets a wait of its own.
    if (each < split + kDayMinutes) {
      ahead.overtaken = std::max(ahead.overtaken, std::optional(std::min(seconds, waited)));
    }
    ahead.overtaken = std::max(ahead.overtaken, std::min(longest, std::optional(seconds)));
    longest = std::max(longest, std::optional(seconds));
  }
  return ahead;
}

Result<bool> SplitWatcher::AwaitSplit(int64_t split) {
  const std::optional<double> patience = job_.online->missing_after_seconds;
  const double started = clock_.Now();
  bool warned = false;
  for (bool first = true; !folders_.IsDone(split); first = false) {
    const double waited = clock_.Now() - started;
    PSCTL_ASSIGN(const Ahead ahead, LookAhead(split, waited));
    if (folders_.IsDayClosed(split) || (patience && ahead.overtaken >= patience)) {
      return folders_.IsDone(split);  // It may have come just before what overtook it.
    }
    if (first) world_.logger->Info("waiting for " + folders_.MarkerPath(split));
    if (ahead.first && !warned &&
        std::min(waited, clock_.Now() - done_since_[*ahead.first]) >= kSecondsBeforeWarning) {
      warned = true;
      world_.logger->Warning(
          fmt::format("split {} is done, but {} is not; to go on without it, make {}{}",
                      SplitName(*ahead.first), SplitName(split), folders_.MarkerPath(split),
                      patience ? "" : ", or set online.missing_after_seconds"));
    }
    WarnOfLateSplits();
    PSCTL_TRY(Pause());
  }
  return true;
}

void SplitWatcher::WarnOfLateSplits() {
  std::erase_if(given_up_, [this](int64_t split) {
    if (!folders_.IsDone(split)) return false;
    world_.logger->Warning(fmt::format(
        "split {} came after it was given up, and is not trained on unless the run is rewound",
        SplitName(split)));
    return true;
  });
}

Result<std::vector<DataFile>> SplitWatcher::AwaitFiles(Period pass) {
  std::vector<DataFile> files;
  for (int64_t split = pass.begin; split < pass.end; split += job_.online->split_minutes) {
    PSCTL_ASSIGN(const bool came, AwaitSplit(split));
    if (came) {
      PSCTL_TRY(folders_.AddFiles(split, &files));
      continue;
    }
    world_.logger->Warning(
        fmt::format("split {} is missing; going on without it", SplitName(split)));
    given_up_.push_back(split);
    if (given_up_.size() > kMaxGivenUp) given_up_.pop_front();
  }
  WarnOfLateSplits();
  PSCTL_TRY(folders_.List(pass).status());  // For folders between the splits.
  return files;
}

}  // namespace psctl
