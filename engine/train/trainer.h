#pragma once

#include <string>
#include <vector>

#include "engine/cluster/cluster_node.h"
#include "engine/cluster/environment.h"
#include "engine/job/job.h"
#include "engine/report/report.h"
#include "engine/train/recovery.h"

namespace psctl {

struct TrainOptions {
  std::string output;
  StartOptions start = {};
  ProcessInfo process = {};
};

// The result of training. It is filled in only on trainer 0.
struct TrainSummary {
  uint64_t passes = 0;    // Includes the passes before a resume.
  uint64_t examples = 0;  // Includes the examples before a resume.
  std::string checkpoint;
  std::vector<Report> evaluation;  // This process's last evaluation, for each head.

  // The pass that early stopping chose.
  struct Best {
    std::string checkpoint;
    std::string metric;
    double value;
  };
  std::optional<Best> best;
};

// Trains a job to its end in a run directory, starting from the newest intact checkpoint there.
// Except in collective mode, it returns to the newest checkpoint whenever another of the job's
// processes is lost and comes back. If environment.stop is set, it saves what has been trained,
// even inside a pass, and returns kStopped. After any failure, the run can be resumed from its
// existing checkpoints.
Result<TrainSummary> Train(const Environment& environment, Job job, const TrainOptions& options);

}  // namespace psctl
