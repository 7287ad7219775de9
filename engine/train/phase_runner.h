#pragma once

#include <vector>

#include "engine/checkpoint/run_directory.h"
#include "engine/cluster/environment.h"
#include "engine/input/data_profile.h"
#include "engine/publish/pass_profile.h"
#include "engine/report/metrics_collector.h"
#include "engine/report/progress_bar.h"
#include "engine/store/training_backend.h"
#include "engine/train/plan.h"
#include "engine/train/worker_pool.h"

namespace psctl {

// Trains or evaluates one phase on a pass, using the worker pool, and measures the result. Every
// trainer makes the same calls, and only trainer 0 gets reports. Once a stop is requested, an
// evaluation returns kStopped. After any failure, only the destructor may be called.
class PhaseRunner {
 public:
  // All but `worker_pool` must outlive the phase runner.
  PhaseRunner(const Environment& environment, const Job& job, const Plan& plan,
              const std::string& run, const TrainerGroups& groups, WorkerPool worker_pool)
      : environment_(environment),
        job_(job),
        plan_(plan),
        run_(run),
        groups_(groups),
        worker_pool_(std::move(worker_pool)),
        bar_(environment.logger, environment.clock, job) {}

  uint64_t CountSteps(const Pass& pass) const { return worker_pool_.CountSteps(pass); }

  // What training a phase needs besides the pass.
  struct Training {
    size_t phase;
    const proto::Manifest& done;  // From before the pass.
    // The fractions of the whole run that are complete before and after the pass, for the progress
    // bar.
    double from;
    double to;
    std::function<const Pass*()> following;  // As for Lookahead.

    // This trainer's entry of Cut::trainers, if the phase goes on from a cut. Otherwise empty.
    std::string_view resumed;
    std::function<bool()> wants_cut;
    // Called at a cut, while the workers stand still. On trainer 0, the cut has its phase, its
    // steps and its trainers. Training then goes on, unless this fails.
    std::function<Status(proto::Cut cut)> save_cut;
  };

  Result<std::vector<Report>> Train(const Pass& pass, const Training& training);

  // Scores about `rows` rows of a training pass with the served net, without training on them.
  Result<PassProfile> Profile(const Pass& pass, size_t rows);

  // Scores the rows that are held out, and then the evaluation files, with the served net.
  Result<std::vector<Report>> Evaluate(const proto::Manifest& done);

 private:
  struct EvaluationRows {
    Report::Event event;
    const char* setting;
    std::vector<DataFile> files;
    RowFilter wanted;
  };

  Result<std::vector<Report>> Evaluate(const proto::Manifest& done, const EvaluationRows& rows);
  PhaseRun::Observer NewObserver(const PhaseRun& phase_run, MetricsCollector* collector);
  Status Evaluate(const Pass& pass, MetricsCollector* collector);
  Status TrainWithCuts(const PhaseRun& phase_run, const Training& training,
                       MetricsCollector* collector, double* started);
  Result<std::vector<Report>> Finish(MetricsCollector* collector, const Report& common,
                                     double started);

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  const std::string& run_;
  const TrainerGroups& groups_;
  WorkerPool worker_pool_;
  ProgressBar bar_;
  bool evaluated_ = false;  // Limits warnings about the evaluation files to the first evaluation.
};

}  // namespace psctl
