#pragma once

#include <map>
#include <set>

#include "engine/base/clock.h"
#include "engine/formats/row_reader.h"
#include "engine/input/pass.h"
#include "engine/input/time_split_folders.h"

namespace psctl {

// Waits for an online job's splits, and decides which to give up. It gives up a split only on
// evidence that the logs have moved on without it, so an outage of any length is waited out. A
// waiting call fails with kStopped once `env.cancelled` returns true.
class TimeSplitWatcher {
 public:
  // Polled during waits. A failure, such as a cluster's loss of a process, ends the wait.
  using Check = std::function<Status()>;

  // The references must outlive this object. REQUIRES: env.logger and env.cancelled are set.
  TimeSplitWatcher(const ReaderEnv& env, const Clock& clock, const Job& job, Check check)
      : env_(env),
        clock_(clock),
        job_(job),
        online_(*job.online),
        check_(std::move(check)),
        folders_(env.files, job) {}

  // Registers splits that were given up as missing before a restart, so that their late arrival is
  // noticed.
  void Expect(const std::vector<int64_t>& missing) { missing_ = {missing.begin(), missing.end()}; }

  // Waits until a split has a folder, and returns the earliest. A stray day that is more than a
  // week before all other days is skipped.
  Result<int64_t> AwaitFirstSplit();

  // Fails if so many folders of the day are misnamed that online.split_minutes must be wrong.
  Status CheckSplitMinutes(int64_t minute) const;

  // Waits until each split of the pass is complete or given up, and returns the pass's files.
  Result<std::vector<DataFile>> AwaitFiles(Period pass);

  // Reports that a split could not be read. Either gives up the split, or waits until a retry is
  // due. Call AwaitFiles again afterwards.
  Status NoteFailure(int64_t split, const Status& failure);

  // Ends a pass, and returns the splits that were lost since the previous pass.
  std::vector<LostTimeSplit> FinishPass(Period pass);

 private:
  // The state of the splits after the awaited split.
  struct Ahead {
    std::vector<int64_t> done;  // In order.
    // How long later splits have been complete, in seconds, as far as that counts towards
    // online.missing_after_seconds.
    std::optional<double> overtaken;
    Status failure;  // If some folders could not be listed.
  };

  // A split that cannot be read.
  struct UnreadableTimeSplit {
    int64_t split = 0;
    double since = 0;
  };

  Status Pause();
  void ShowWait(ReaderStatus::State state, const std::string& description);
  void NoteOutage(const Status& failure);
  Ahead LookAhead(int64_t split, double waited);

  // Returns true if the split arrived, and false if it was given up.
  Result<bool> AwaitSplit(int64_t split);
  Result<bool> IsGivenUpByDay(int64_t split, const Ahead& ahead);
  Status AddFiles(int64_t split, std::vector<DataFile>* files);

  bool CanRead(int64_t split) const;
  bool IsLaterSplitReadable(int64_t split);
  void Lose(LostTimeSplit lost);
  bool IsLost(int64_t split) const;
  void LookForLateSplits();

  const ReaderEnv& env_;
  const Clock& clock_;
  const Job& job_;
  const OnlineSpec& online_;
  const Check check_;
  const TimeSplitFolders folders_;
  std::map<int64_t, double> done_since_;    // When each later split was first seen complete.
  std::map<int64_t, double> closed_since_;  // By day: when its marker or its latest split arrived.
  std::set<int64_t> missing_;               // Given up within the last week, and still absent.
  double next_look_for_late_ = 0;
  std::vector<LostTimeSplit> lost_;
  std::set<std::string> unfinished_;  // Unfinished files of this pass that were warned about.
  UnreadableTimeSplit unreadable_;
  bool in_outage_ = false;
};

// How long to keep checking whether a split that was given up arrives after all.
inline constexpr int64_t kLateTimeSplitMinutes = 7 * kDayMinutes;

}  // namespace psctl
