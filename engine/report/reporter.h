#pragma once

#include <optional>
#include <vector>

#include "engine/checkpoint/run_directory.h"
#include "engine/cluster/environment.h"
#include "engine/report/event_file.h"
#include "engine/report/metrics_log.h"

namespace psctl {

// Sends reports to metrics.jsonl, TensorBoard and the logger. Thread-safe.
class Reporter {
 public:
  // Opens the reports of a run that is where `manifest` says. The other arguments must outlive the
  // reporter.
  static Result<std::unique_ptr<Reporter>> Open(const Environment& environment, const Job& job,
                                                const RunDirectory& run,
                                                const proto::Manifest& manifest);

  // Adds the reports of one phase run. An evaluation replaces any evaluation of the same pass by an
  // earlier process.
  Status Add(const std::vector<Report>& reports);

  Status Add(const Publication& publication);
  Status Add(uint64_t pass, const LostTimeSplit& split);

  // These three are as in MetricsLog.
  void Reserve();
  Status AddReserved(const Publication& publication);
  std::string LinesOfPass(uint64_t pass);

  // Call this before committing a checkpoint, so that the log is never behind a checkpoint.
  Status Sync();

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
  Mutex mutex_;
  MetricsLog log_ PSCTL_GUARDED_BY(mutex_);
  std::optional<EventFile> events_ PSCTL_GUARDED_BY(mutex_);  // Created with the first report.
};

}  // namespace psctl
