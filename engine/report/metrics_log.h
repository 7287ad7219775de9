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

  // Keeps a place for a version that is still being written. Later lines wait in memory until
  // AddReserved has filled it, so that the order of the lines does not depend on timing.
  void Reserve() { waiting_.emplace(); }
  Status AddReserved(const Publication& publication);

  // The lines of the newest pass that has any, for a cut to store.
  std::string LinesOfPass(uint64_t pass) const { return pass == pass_ ? lines_of_pass_ : ""; }
  // Appends such lines again, and adds their values to last_pass().
  Status Restore(uint64_t pass, const std::string& lines);

  // The values of the last completed pass's reports that Open kept.
  const std::vector<Scalars>& last_pass() const { return last_pass_; }

  Status Sync() { return file_->Sync(); }

 private:
  MetricsLog() = default;
  Status Append(uint64_t pass, const std::string& lines);

  std::unique_ptr<OutputFile> file_;
  std::vector<Scalars> last_pass_;
  std::optional<std::vector<std::pair<uint64_t, std::string>>> waiting_;  // With their passes.
  uint64_t pass_ = 0;
  std::string lines_of_pass_;
};

}  // namespace psctl
