#include "engine/train/outcome_warnings.h"

#include <cmath>

#include "engine/base/text.h"

namespace psctl {

void WarnOfOutcome(Logger& logger, const Job& job, const Plan& plan, const RunDirectory& run,
                   const proto::Manifest& manifest, const std::vector<Report>& evaluation) {
  for (size_t i = 0; i < evaluation.size(); ++i) {
    const Report& report = evaluation[i];
    if (job.heads[i % job.heads.size()].task != Head::Task::kBinary) continue;
    // Equal scores give an AUC of exactly a half, which chance alone rarely comes so close to.
    if (report.scores.examples < 1000 || std::abs(report.scores.auc.value_or(0) - 0.5) > 5e-4) {
      continue;
    }
    logger.Warning(fmt::format(
        "head {} gives nearly every row the same score, so it has learnt nothing; the usual causes "
        "are a very narrow hidden layer, a product of several vectors, or too high a learning rate",
        Quote(report.head)));
    break;
  }
  const auto lag = job.LagWarning(job.served_phase, manifest.passes(), manifest.examples());
  if (lag && !manifest.has_origin()) logger.Warning(*lag);
  if (const uint64_t steps = manifest.steps() / job.phases.size();
      steps < job.train.schedule.warmup_steps) {
    logger.Warning(fmt::format("training ended after {} steps, within train.warmup_steps", steps));
  }
  if (manifest.passes() < job.train.passes_per_day.value_or(0)) {
    logger.Warning("no day ended, because there were fewer passes than train.passes_per_day");
  }
  if (const proto::EarlyStopping& best = manifest.best_epoch();
      !job.train.patience && !evaluation.empty() &&
      HadBetterEpoch(job, plan, evaluation[0], best)) {
    logger.Warning(fmt::format(
        "the run ends worse than an earlier epoch: {}, against {} at {}, which is kept; "
        "export that, or lower train.epochs, or set train.patience",
        FormatMetric(best.metric(), StopValue(job, evaluation[0])),
        FormatMetric(best.metric(), best.best_value()).substr(best.metric().size() + 1),
        run.CheckpointPath({best.best_pass()})));
  }
}

}  // namespace psctl
