#pragma once

#include "engine/formats/file_list.h"

namespace psctl {

// Inspects an online job's DAY/HHMM folders, without waiting. A split is identified by the minute
// at which it starts. Files and folders with other names are ignored.
class TimeSplitFolders {
 public:
  // `files` and `job` must outlive this object. REQUIRES: the job is online, and has data.train.
  TimeSplitFolders(FileSystem& files, const Job& job)
      : files_(files), online_(*job.online), root_(job.data.train.patterns[0]) {}

  std::string PathOf(int64_t split) const;

  // The path whose existence means that a split is complete.
  std::string MarkerPath(int64_t split) const;
  Result<bool> IsDone(int64_t split) const;

  // Whether the split's day folder has its own marker, which means that no more splits will arrive.
  Result<bool> IsDayClosed(int64_t split) const;

  struct Listing {
    std::vector<int64_t> splits;    // In order.
    std::vector<int64_t> misnamed;  // Times at which online.split_minutes has no split.
    Status failure;                 // The error of the first folder that could not be listed.
  };

  // Lists the splits in `period` that have a folder. Stops after the day on which it has found
  // `enough` splits.
  Listing List(Period period, size_t enough = SIZE_MAX) const;

  // Returns the error that explains why a misnamed split's folder is not read.
  Status Misnamed(int64_t split) const;

  // Appends a split's files, if any, as AddFilesBelow does.
  Status AddFiles(int64_t split, std::vector<DataFile>* files,
                  std::vector<std::string>* unfinished = nullptr) const;

  // Lists the files of the complete splits that the job would train on. Stops after the split that
  // brings the count to `most`.
  Result<std::vector<DataFile>> ListReadyFiles(size_t most = SIZE_MAX) const;

 private:
  FileSystem& files_;
  const OnlineSpec& online_;
  const std::string& root_;
};

}  // namespace psctl
