#pragma once

#include <memory>
#include <set>
#include <string>

#include "engine/base/file_system.h"
#include "engine/train/report.h"

namespace psctl {

// A run's metrics.jsonl: one report a line.
class MetricsLog {
 public:
  // What becomes of the evaluation after the last pass.
  enum class LastEvaluation { kKeep, kDrop };

  // Opens the log of a run that has `passes` behind it. It drops the lines that will be written
  // again: those of later passes, and a torn one.
  static Result<MetricsLog> Open(FileSystem& files, const std::string& path, uint64_t passes,
                                 LastEvaluation last);

  Status Add(const Report& report);

  // Whether Open dropped an evaluation of this head and pass that had the same scores.
  bool Dropped(const Report& report) const;

  Status Sync() { return file_->Sync(); }

 private:
  MetricsLog() = default;

  std::unique_ptr<OutputFile> file_;
  std::set<std::string> dropped_;
};

}  // namespace psctl
