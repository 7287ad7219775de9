#pragma once

#include <optional>
#include <vector>

#include "engine/checkpoint/run_directory.h"
#include "engine/cluster/environment.h"
#include "engine/report/event_file.h"
#include "engine/report/metrics_log.h"

namespace psctl {

// Sends reports to metrics.jsonl, TensorBoard and the logger.
class Reporter {
 public:
  // Opens the reports of a run that has completed `passes` passes. The arguments must outlive the
  // reporter.
  static Result<Reporter> Open(const Environment& environment, const Job& job,
                               const RunDirectory& run, uint64_t passes);

  // Adds the reports of one phase run. An evaluation replaces any evaluation of the same pass by an
  // earlier process.
  Status Add(const std::vector<Report>& reports);

  Status Add(const Publication& publication);
  Status Add(uint64_t pass, const LostTimeSplit& split) { return log_.Add(pass, split); }

  // Call this before committing a checkpoint, so that the log is never behind a checkpoint.
  Status Sync() { return log_.Sync(); }

 private:
  Reporter(const Environment& environment, const Job& job, const RunDirectory& run, uint64_t passes,
           MetricsLog log)
      : environment_(&environment),
        job_(&job),
        run_(&run),
        first_passes_(passes),
        log_(std::move(log)) {}

  const Environment* environment_;
  const Job* job_;
  const RunDirectory* run_;
  uint64_t first_passes_;
  MetricsLog log_;
  std::optional<EventFile> events_;  // Created with the first report.
};

}  // namespace psctl
