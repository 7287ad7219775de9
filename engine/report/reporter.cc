#include "engine/report/reporter.h"

namespace psctl {

using LastEvaluation = MetricsLog::LastEvaluation;

Result<Reporter> Reporter::Open(const Environment& environment, const Job& job,
                                const RunDirectory& run, uint64_t passes) {
  PSCTL_ASSIGN(MetricsLog log, MetricsLog::Open(environment.files, run.metrics_path(), passes,
                                                LastEvaluation::kKeep));
  return Reporter(environment, job, run, passes, std::move(log));
}

Status Reporter::Add(const std::vector<Report>& reports) {
  FileSystem& files = environment_->files;
  if (reports[0].pass == first_passes_) {
    PSCTL_ASSIGN(
        log_, MetricsLog::Open(files, run_->metrics_path(), first_passes_, LastEvaluation::kDrop));
  }
  if (job_->metrics.tensorboard && !events_) {
    PSCTL_ASSIGN(events_,
                 EventFile::Create(files, environment_->clock, run_->events_path(), first_passes_));
    // TensorBoard can discard only a whole pass, so write the kept reports of that pass again.
    for (const Scalars& scalars : log_.last_pass()) PSCTL_TRY(events_->Add(scalars));
  }
  for (const Report& report : reports) {
    PSCTL_ASSIGN(const Scalars scalars, log_.Add(report));
    if (events_) PSCTL_TRY(events_->Add(scalars));
    environment_->logger.Info(fmt::format(
        "{} {}{}: {}  {:.2f} s", NameOfPass(report.pass, report.time_split),
        report.event == Report::Event::kTrain ? report.phase : report.event_name(),
        job_->heads.size() > 1 ? " " + report.head : "", FormatScores(report), report.seconds));
  }
  return {};
}

Status Reporter::Add(const Publication& publication) {
  if (!publication.fault.empty() && !publication.rejected) {
    environment_->logger.Warning(fmt::format("nothing is published after pass {}, because {}",
                                             publication.pass, publication.fault));
  }
  return log_.Add(publication);
}

}  // namespace psctl
