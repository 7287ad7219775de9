#pragma once

#include <memory>
#include <string>

#include "engine/base/file_system.h"
#include "engine/input/pass.h"
#include "engine/report/report.h"

namespace psctl {

// Returns the report's line for metrics.jsonl, including the newline.
std::string FormatAsJson(const Report& report);

// A run's metrics.jsonl: one report a line.
class MetricsLog {
 public:
  // Whether Open keeps the evaluation of the last completed pass.
  enum class LastEvaluation { kKeep, kDrop };

  // Opens the log of a run that has completed `passes` passes. Drops the lines that will be written
  // again: those of later passes, and a partly written line. It reads the file backwards only as
  // far as the last completed pass, so the cost does not grow with the length of the run.
  static Result<MetricsLog> Open(FileSystem& files, const std::string& path, uint64_t passes,
                                 LastEvaluation last);

  // Appends a report, and returns its numeric values for TensorBoard.
  Result<Scalars> Add(const Report& report);
  Status Add(const Publication& publication);
  Status Add(uint64_t pass, const LostTimeSplit& split);

  // The values of the last completed pass's reports that Open kept.
  const std::vector<Scalars>& last_pass() const { return last_pass_; }

  Status Sync() { return file_->Sync(); }

 private:
  MetricsLog() = default;

  std::unique_ptr<OutputFile> file_;
  std::vector<Scalars> last_pass_;
};

}  // namespace psctl
