#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/base/mutex.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"
#include "engine/report/head_metrics.h"
#include "engine/report/report.h"

namespace psctl {

// Collects the metrics of one phase, over a training pass or over all passes of an evaluation.
// Workers accumulate the plain metrics themselves. Whatever needs a row's text columns is done here
// afterwards, in input order: per-user metrics, slices, and the dump of predictions. Every trainer
// has a collector and makes the same calls, and trainer 0's receives the rows and sums of all.
class MetricsCollector {
 public:
  // Fails if `values` distinct values are too many for the column job.metrics.slices[slicing].
  static Status CheckSlices(const Job& job, size_t slicing, size_t values);

  // Writes predictions to `dump_path`, unless it is empty. Rows without an id are numbered from
  // `rows_before` + 1. The references must outlive the collector.
  MetricsCollector(FileSystem& files, const Job& job, Group& group, std::string dump_path,
                   uint64_t rows_before);

  // For each pass, call Begin, then run the phase, which calls Keep for each batch and adds to
  // metrics(), and then call End.
  void Begin(const Pass& pass);
  std::vector<HeadMetrics>* metrics() { return &metrics_; }
  // Saves a batch's logits for End. `first_row` is the batch's position in the pass. Thread-safe.
  void Keep(size_t first_row, std::span<const float> logits);
  // Adds a worker's counts of unknown ids. Thread-safe.
  void AddIds(const IdCounts& ids);
  Status End(const Pass& pass);

  // Save and restore what Keep and AddIds have been given, for a pass that is cut. Unpack comes
  // after Begin.
  void PackInto(std::string* out);
  Status UnpackFrom(std::string_view* in);

  // Completes the dump. On trainer 0, returns a copy of `common` for each head, with the scores
  // filled in; on other trainers, returns no reports. No trainer returns before all have called.
  Result<std::vector<Report>> Finish(const Report& common);

 private:
  struct Slicing {
    std::map<std::string, uint64_t, std::less<>> numbers;
    std::vector<GroupedExamples> heads;
  };

  Status GatherIds();
  Status GatherRows(const Pass& pass);
  Status Take(const Rows& rows, size_t row, const float* logits);
  Status AddToGroups(const Rows& rows, size_t row, const float* logits);
  void Dump(const Rows& rows, size_t row, const float* logits);
  Status WriteDump();

  FileSystem& files_;
  const Job& job_;
  Group& group_;
  const std::string dump_path_;
  const bool needs_rows_;
  const int digits_;
  uint64_t row_number_;  // Of the last row that End has seen.
  uint64_t skipped_ = 0;
  std::vector<HeadMetrics> metrics_;
  Mutex ids_mutex_;
  IdCounts ids_ PSCTL_GUARDED_BY(ids_mutex_);
  const Pass* pass_ = nullptr;
  std::vector<float> logits_;           // The pass's logits, by row number.
  std::vector<GroupedExamples> users_;  // For each head.
  std::vector<Slicing> slicings_;
  std::unique_ptr<OutputFile> dump_;
  std::string dump_text_;  // Not yet written.
};

}  // namespace psctl
