#include "engine/input/time_split_watcher.h"

#include <algorithm>

#include "engine/base/path.h"

namespace psctl {
namespace {

using WaitState = ReaderStatus::State;

// A folder further ahead than this is no evidence that a split is missing. Otherwise a folder with
// a wrong year would make the job give up every split until that date.
constexpr int64_t kHorizonMinutes = 7 * kDayMinutes;

// Splits that are written concurrently may complete in any order, so wait before warning.
constexpr double kSecondsBeforeWarning = 5;

// A marker means that the files are complete, so bad data is less likely to recover than a disk.
constexpr double kBadDataGraceSeconds = 3;

constexpr double kMaxSecondsBetweenTries = 60;

// How many later splits are read to see whether a failure is specific to one split.
constexpr size_t kSplitsToTry = 8;

int64_t DayOf(int64_t minute) { return minute - minute % kDayMinutes; }

// For looking ahead, where a failure only means that there is no evidence yet.
bool IsKnownTrue(Result<bool> answer) { return answer.ok() && *answer; }

}  // namespace

Status TimeSplitWatcher::Pause() {
  constexpr double kSliceSeconds = 0.05;
  LookForLateSplits();
  for (double left = online_.poll_seconds; left > 0; left -= kSliceSeconds) {
    if (env_.cancelled()) return Stopped("stopped");
    if (check_) PSCTL_TRY(check_());
    clock_.Sleep(std::min(left, kSliceSeconds));
  }
  return {};
}

void TimeSplitWatcher::ShowWait(WaitState state, const std::string& description) {
  if (env_.status != nullptr) env_.status->Set(state, description);
}

void TimeSplitWatcher::NoteOutage(const Status& failure) {
  if (std::exchange(in_outage_, !failure.ok()) == !failure.ok()) return;
  if (in_outage_) {
    env_.logger->Warning(failure.message() + "; waiting until the logs can be listed again");
  } else {
    env_.logger->Info("the logs can be listed again");
  }
}

Result<int64_t> TimeSplitWatcher::AwaitFirstSplit() {
  const std::string waiting =
      "waiting for a folder like 20141021/0000 in " + job_.data.train.patterns[0];
  for (bool first = true;; first = false) {
    const TimeSplitFolders::Listing listing = folders_.List({0, INT64_MAX});
    NoteOutage(listing.failure);
    const std::vector<int64_t>& splits = listing.splits;
    if (listing.failure.ok() && !splits.empty()) {
      // Splits in a gap longer than the horizon are never given up, so starting before such a gap
      // would stall training forever.
      auto start = splits.begin();
      for (;;) {
        const auto next = std::lower_bound(start, splits.end(), DayOf(*start) + kDayMinutes);
        if (next == splits.end() || *next - next[-1] <= kHorizonMinutes ||
            next - start >= splits.end() - next) {
          return *start;
        }
        for (; start != next; ++start) {
          Lose({*start, LostTimeSplit::Cause::kMisnamed,
                "its day is more than a week before all others, and online.start_day is not set"});
        }
      }
    }
    if (!listing.misnamed.empty() && splits.empty()) return folders_.Misnamed(listing.misnamed[0]);
    if (first) env_.logger->Info(waiting);
    ShowWait(in_outage_ ? WaitState::kOverdue : WaitState::kWaiting, waiting);
    PSCTL_TRY(Pause());
  }
}

Status TimeSplitWatcher::CheckSplitMinutes(int64_t minute) const {
  const TimeSplitFolders::Listing day = folders_.List({DayOf(minute), DayOf(minute) + kDayMinutes});
  if (day.misnamed.size() < std::max<size_t>(day.splits.size(), 2)) return {};
  return folders_.Misnamed(day.misnamed[0]);
}

TimeSplitWatcher::Ahead TimeSplitWatcher::LookAhead(int64_t split, double waited) {
  const double now = clock_.Now();
  done_since_.erase(done_since_.begin(), done_since_.upper_bound(split));
  TimeSplitFolders::Listing later = folders_.List({split + 1, split + kHorizonMinutes});
  if (later.splits.empty()) later = folders_.List({split + 1, INT64_MAX}, 1);
  Ahead ahead;
  ahead.failure = later.failure;
  std::optional<double> longest;
  for (const int64_t each : later.splits) {
    if (!done_since_.contains(each) && !IsKnownTrue(folders_.IsDone(each))) continue;
    const double seconds = now - done_since_.emplace(each, now).first->second;
    ahead.done.push_back(each);
    if (each >= split + kHorizonMinutes) break;
    // A single later split may be misdated. So on its own it counts only against the splits of the
    // preceding 24 hours, and each of those gets its own full wait.
    if (each < split + kDayMinutes) {
      ahead.overtaken = std::max(ahead.overtaken, std::optional(std::min(seconds, waited)));
    }
    ahead.overtaken = std::max(ahead.overtaken, std::min(longest, std::optional(seconds)));
    longest = std::max(longest, std::optional(seconds));
  }
  return ahead;
}

// When logs are copied, a day's marker may arrive before its splits. So the marker counts only
// after a grace period in which no split of that day has arrived.
Result<bool> TimeSplitWatcher::IsGivenUpByDay(int64_t split, const Ahead& ahead) {
  const int64_t day = DayOf(split);
  closed_since_.erase(closed_since_.begin(), closed_since_.lower_bound(day));
  PSCTL_ASSIGN(const bool closed, folders_.IsDayClosed(split));
  if (!closed) {
    closed_since_.erase(day);
    return false;
  }
  const double now = clock_.Now();
  double& since = closed_since_.emplace(day, now).first->second;
  for (const int64_t each : ahead.done) {
    if (DayOf(each) == day) since = std::max(since, done_since_[each]);
  }
  return now - since >= online_.missing_after_seconds.value_or(online_.grace_seconds);
}

Result<bool> TimeSplitWatcher::AwaitSplit(int64_t split) {
  const std::optional<double> patience = online_.missing_after_seconds;
  const double usual_seconds = 60 * static_cast<double>(online_.split_minutes);
  const std::string waiting = "waiting for " + folders_.MarkerPath(split);
  const double started = clock_.Now();
  std::string overdue;
  for (bool first = true;; first = false) {
    PSCTL_ASSIGN(const bool done, folders_.IsDone(split));
    if (done) {
      // A split that had to be waited for shows that its day is still being written.
      if (!first) closed_since_.erase(DayOf(split));
      NoteOutage({});
      return true;
    }
    const double waited = clock_.Now() - started;
    const Ahead ahead = LookAhead(split, waited);
    NoteOutage(ahead.done.empty() ? ahead.failure : Status());
    PSCTL_ASSIGN(const bool closed, IsGivenUpByDay(split, ahead));
    if (closed || (patience && ahead.overtaken >= patience)) {
      // Check again: the split may have arrived just before the later splits, or the folders may
      // have become unavailable.
      PSCTL_ASSIGN(const bool came, folders_.IsDone(split));
      if (came || folders_.List({split, split + 1}).failure.ok()) return came;
    }
    if (first) env_.logger->Info(waiting);
    if (overdue.empty()) {
      if (!ahead.done.empty() &&
          std::min(waited, clock_.Now() - done_since_[ahead.done[0]]) >= kSecondsBeforeWarning) {
        overdue = fmt::format("split {} is done, but {} is not; to go on without it, make {}{}",
                              TimeSplitName(ahead.done[0]), TimeSplitName(split),
                              folders_.MarkerPath(split),
                              patience ? "" : ", or set online.missing_after_seconds");
      } else if (waited > usual_seconds + job_.metrics.stall_seconds) {
        overdue = fmt::format("split {} is overdue; {}", TimeSplitName(split), waiting);
      }
      if (!overdue.empty()) env_.logger->Warning(overdue);
    }
    const std::string& problem = in_outage_ ? ahead.failure.message() : overdue;
    ShowWait(problem.empty() ? WaitState::kWaiting : WaitState::kOverdue,
             problem.empty() ? waiting : problem);
    PSCTL_TRY(Pause());
  }
}

Status TimeSplitWatcher::AddFiles(int64_t split, std::vector<DataFile>* files) {
  PSCTL_ASSIGN(const bool came, AwaitSplit(split));
  if (!came) {
    Lose({split, LostTimeSplit::Cause::kMissing});
    return {};
  }
  std::vector<DataFile> found;
  std::vector<std::string> unfinished;
  PSCTL_TRY(folders_.AddFiles(split, &found, &unfinished));
  files->insert(files->end(), found.begin(), found.end());
  for (const std::string& path : unfinished) {
    if (!unfinished_.insert(path).second) continue;
    env_.logger->Warning(path + " looks like a writer's leftover, and is passed over");
  }
  return {};
}

Result<std::vector<DataFile>> TimeSplitWatcher::AwaitFiles(Period pass) {
  std::vector<DataFile> files;
  for (int64_t split = pass.begin; split < pass.end; split += online_.split_minutes) {
    while (!IsLost(split)) {
      const Status status = AddFiles(split, &files);
      if (status.ok()) break;
      PSCTL_TRY(NoteFailure(split, status));
    }
  }
  return files;
}

bool TimeSplitWatcher::CanRead(int64_t split) const {
  std::vector<DataFile> files;
  if (!folders_.AddFiles(split, &files).ok()) return false;
  const RowBuilder builder(job_, Purpose::kTraining);
  Rows rows(job_);
  // This is only a probe, so it gives no warnings and reports no progress.
  ReaderEnv env = env_;
  env.logger = nullptr;
  env.status = nullptr;
  return std::ranges::any_of(files, [&](const DataFile& file) {
    auto reader = RowReader::Open(env, file.path, builder);
    return reader.ok() && IsKnownTrue((*reader)->Next(&rows));
  });
}

// Whether a later split is readable. If none is, the cause may be the disk, or a format change that
// the job must be updated for, and giving up would lose every split from here on.
bool TimeSplitWatcher::IsLaterSplitReadable(int64_t split) {
  if (split + online_.split_minutes >= online_.end) return IsKnownTrue(folders_.IsDone(split));
  const std::vector<int64_t> later = LookAhead(split, 0).done;
  // Try the newest splits, so that a long run of bad splits ends when a good split arrives.
  return std::any_of(later.rbegin(), later.rbegin() + std::min(later.size(), kSplitsToTry),
                     [this](int64_t each) { return CanRead(each); });
}

Status TimeSplitWatcher::NoteFailure(int64_t split, const Status& failure) {
  using Code = Status::Code;
  const Code code = failure.code();
  const bool of_disk = code == Code::kIoError || code == Code::kNotFound;
  if (!of_disk && code != Code::kBadData && code != Code::kBadRow &&
      code != Code::kInvalidArgument) {
    return failure;
  }
  const double now = clock_.Now();
  const std::string problem =
      fmt::format("split {} cannot be read: {}", TimeSplitName(split), failure.message());
  // A request to an object store waits for an outage to end, so a later split that can be read does
  // not show that this one is at fault.
  const bool may_be_outage = code == Code::kIoError && IsUrl(folders_.PathOf(split));
  if (unreadable_.split != split) {
    unreadable_ = {split, now};
    env_.logger->Warning(problem + "; trying again until " +
                         (may_be_outage ? "it" : "a later split") + " can be read");
  }
  // With data.command, bad data and an outage of the command's servers look the same.
  const double grace = of_disk || !job_.data.command.empty()
                           ? online_.grace_seconds
                           : std::min(online_.grace_seconds, kBadDataGraceSeconds);
  const double waited = now - unreadable_.since;
  if (!may_be_outage && waited >= grace && IsLaterSplitReadable(split)) {
    Lose({split, LostTimeSplit::Cause::kUnreadable, failure.message()});
    return {};
  }
  ShowWait(WaitState::kOverdue, problem);
  // Each retry reads the whole pass, so retries back off. A retry is also due when the grace period
  // ends, and when a later split arrives.
  const double until =
      now + std::min(waited < grace ? grace - waited : kMaxSecondsBetweenTries, waited);
  const size_t later = LookAhead(split, 0).done.size();
  do {
    PSCTL_TRY(Pause());
  } while (clock_.Now() < until && LookAhead(split, 0).done.size() == later);
  return {};
}

void TimeSplitWatcher::Lose(LostTimeSplit lost) {
  const std::string name = TimeSplitName(lost.minute);
  if (lost.cause == LostTimeSplit::Cause::kMissing) {
    missing_.insert(lost.minute);
    env_.logger->Warning(fmt::format("split {} is missing; going on without it", name));
  } else if (lost.cause == LostTimeSplit::Cause::kLate) {
    env_.logger->Warning(fmt::format(
        "split {} came after it was given up, and is not trained on unless the run is rewound",
        name));
  } else {
    env_.logger->Warning(fmt::format("split {} is set aside: {}", name, lost.reason));
  }
  lost_.push_back(std::move(lost));
}

bool TimeSplitWatcher::IsLost(int64_t split) const {
  return std::ranges::any_of(lost_,
                             [split](const LostTimeSplit& lost) { return lost.minute == split; });
}

// The interval between checks grows with the number of missing splits.
void TimeSplitWatcher::LookForLateSplits() {
  constexpr double kSecondsPerSplit = 0.01;
  if (missing_.empty() || clock_.Now() < next_look_for_late_) return;
  std::erase_if(missing_, [this](int64_t split) {
    if (!IsKnownTrue(folders_.IsDone(split))) return false;
    Lose({split, LostTimeSplit::Cause::kLate});
    return true;
  });
  next_look_for_late_ = clock_.Now() + kSecondsPerSplit * static_cast<double>(missing_.size());
}

std::vector<LostTimeSplit> TimeSplitWatcher::FinishPass(Period pass) {
  missing_.erase(missing_.begin(), missing_.lower_bound(pass.end - kLateTimeSplitMinutes));
  LookForLateSplits();
  for (const int64_t split : folders_.List(pass).misnamed) {
    Lose({split, LostTimeSplit::Cause::kMisnamed, folders_.Misnamed(split).message()});
  }
  unfinished_.clear();
  unreadable_ = {};
  return std::exchange(lost_, {});
}

}  // namespace psctl
