#pragma once

#include <atomic>

#include "engine/input/pass_source.h"
#include "engine/input/time_split_watcher.h"

namespace psctl {

// Makes one pass for each period of an online job's schedule, even if the period has no rows. Read
// waits for the period's splits. A split that cannot be read, or that takes the pass over its
// limit, is retried and eventually skipped. But until the run has read a row, bad data more likely
// means a mistake in the job, so Read fails instead. In a group, member 0 watches the folders for
// all members.
class OnlineReader final : public PassSource {
 public:
  // What `env` refers to, `clock` and `job` must outlive the reader.
  OnlineReader(ReaderEnv env, const Clock& clock, const Job& job, TimeSplitWatcher::Check check,
               Purpose purpose = Purpose::kTraining);

  struct Position {
    int64_t minute = 0;  // Where to resume. Ignored if it is 0, or if online.start_day is later.
    std::vector<Period> skipped;   // In addition to online.skip.
    std::vector<int64_t> missing;  // Splits that were given up, but may still arrive.
    bool has_rows = false;
  };

  // REQUIRES: Read has not been called.
  Status Resume(const Position& position);

  void Abandon() override { abandoned_ = true; }
  const std::function<bool()>& cancelled() const override { return env_.cancelled; }
  void ShareWith(Group& group) override { group_ = &group; }
  Status Read(PassLimit limit, Pass* pass) override;

 private:
  struct PassFiles {
    Period period;
    std::vector<DataFile> files;
  };

  // Why the last attempt to read a pass failed, if it did.
  struct FailedTimeSplit {
    int64_t split = 0;
    Status status;
  };

  Status Watch(const FailedTimeSplit& failure, PassFiles* order);
  Result<PassFiles> BroadcastFiles(const FailedTimeSplit& failure);
  FailedTimeSplit ReadFiles(const PassFiles& order, PassLimit limit, Pass* pass);

  std::atomic<bool> abandoned_ = false;
  ReaderEnv env_;
  const Job& job_;
  const Purpose purpose_;
  TimeSplitWatcher watcher_;
  GroupOfOne alone_;
  Group* group_ = &alone_;
  int64_t minute_ = 0;  // 0 until the first split is known.
  std::vector<Period> skipped_;
  bool has_rows_ = false;
};

}  // namespace psctl
