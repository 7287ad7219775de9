#include "engine/report/reporter.h"

namespace psctl {

using LastEvaluation = MetricsLog::LastEvaluation;

Result<std::unique_ptr<Reporter>> Reporter::Open(const Environment& environment, const Job& job,
                                                 const RunDirectory& run,
                                                 const proto::Manifest& manifest) {
  const uint64_t passes = manifest.passes();
  PSCTL_ASSIGN(MetricsLog log, MetricsLog::Open(environment.files, run.metrics_path(), passes,
                                                LastEvaluation::kKeep));
  if (manifest.has_cut()) PSCTL_TRY(log.Restore(passes + 1, manifest.cut().report_lines()));
  return std::unique_ptr<Reporter>(new Reporter(environment, job, run, passes, std::move(log)));
}

Status Reporter::Add(const std::vector<Report>& reports) {
  const MutexLock lock(mutex_);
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
  const MutexLock lock(mutex_);
  return log_.Add(publication);
}

Status Reporter::Add(uint64_t pass, const LostTimeSplit& split) {
  const MutexLock lock(mutex_);
  return log_.Add(pass, split);
}

void Reporter::Reserve() {
  const MutexLock lock(mutex_);
  log_.Reserve();
}

Status Reporter::AddReserved(const Publication& publication) {
  const MutexLock lock(mutex_);
  return log_.AddReserved(publication);
}

std::string Reporter::LinesOfPass(uint64_t pass) {
  const MutexLock lock(mutex_);
  return log_.LinesOfPass(pass);
}

// A sync may take long on a busy disk, and training must be able to report meanwhile.
Status Reporter::Sync() {
  PSCTL_ASSIGN(const auto file,
               environment_->files.OpenOutput(run_->metrics_path(), FileSystem::Mode::kAppend));
  return file->Sync();
}

}  // namespace psctl
