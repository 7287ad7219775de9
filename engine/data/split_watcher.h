#pragma once

#include <deque>
#include <map>

#include "engine/base/clock.h"
#include "engine/data/row_reader.h"
#include "engine/data/split_folders.h"

namespace psctl {

// Waits for an online job's splits, and decides which are missing. While it waits, a call returns
// kStopped once the world's `cancelled` says so.
class SplitWatcher {
 public:
  // A wait also ends with any failure that this returns, as when a cluster loses a process.
  using Check = std::function<Status()>;

  // The references must outlive this. The world needs a logger.
  SplitWatcher(const ReaderWorld& world, const Clock& clock, const Job& job, Check check)
      : world_(world),
        clock_(clock),
        job_(job),
        check_(std::move(check)),
        folders_(world.files, job) {}

  // The earliest that has a folder.
  Result<int64_t> AwaitFirstSplit();

  // The files of a pass, once each of its splits is done or given up.
  Result<std::vector<DataFile>> AwaitFiles(Period pass);

 private:
  Status Pause() const;

  // Whether it came.
  Result<bool> AwaitSplit(int64_t split);

  struct Ahead {
    std::optional<int64_t> first;     // Of the later splits that are done.
    std::optional<double> overtaken;  // The seconds that count towards giving the split up.
  };
  Result<Ahead> LookAhead(int64_t split, double waited);

  void WarnOfLateSplits();

  const ReaderWorld& world_;
  const Clock& clock_;
  const Job& job_;
  const Check check_;
  const SplitFolders folders_;
  std::map<int64_t, double> done_since_;  // Of splits ahead of the one awaited.
  std::deque<int64_t> given_up_;          // The last few, until they come.
};

}  // namespace psctl
