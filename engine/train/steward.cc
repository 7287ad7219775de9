#include "engine/train/steward.h"

#include "engine/train/early_stopping.h"

namespace psctl {
namespace {

// Without checkpoint.every_passes, training runs this many times as long as the last save took
// before it saves again.
constexpr double kTrainingPerSave = 20;

}  // namespace

Result<proto::Manifest> Steward::FirstManifest(const Plan& plan) const {
  proto::Manifest manifest = NewManifest(job_, plan.shapes);
  const proto::Manifest saved = start_.checkpoint ? start_.checkpoint->manifest : proto::Manifest();
  PSCTL_ASSIGN(*manifest.mutable_early_stopping(),
               ResumeRecord(job_, plan.eval, saved.early_stopping()));
  if (start_.origin) *manifest.mutable_origin() = *start_.origin;
  manifest.set_days(start_.days);
  if (!start_.checkpoint) return manifest;
  manifest.set_passes(saved.passes());
  manifest.set_examples(saved.examples());
  manifest.set_steps(saved.steps());
  manifest.set_days(saved.days());
  *manifest.mutable_position() = saved.position();
  if (saved.has_origin()) *manifest.mutable_origin() = saved.origin();
  return manifest;
}

Status Steward::Begin(const proto::Manifest& manifest) {
  if (start_.checkpoint) {
    saved_passes_ = manifest.passes();
    environment_.logger.Info("resuming from " + start_.checkpoint->directory);
  } else {
    PSCTL_TRY(run_.Clear());
  }
  PSCTL_ASSIGN(Reporter reporter, Reporter::Open(environment_, job_, run_, manifest.passes()));
  reporter_ = std::make_unique<Reporter>(std::move(reporter));
  if (start_.checkpoint) return {};
  PSCTL_TRY(NoteTraining());
  return Save(manifest);  // So that a run has a checkpoint whenever it is stopped.
}

// Not before, so that the file always describes a job that has trained here.
Status Steward::NoteTraining() {
  return std::exchange(wrote_job_, true) ? Status() : run_.WriteJob(job_);
}

bool Steward::IsSaveDue(const proto::Manifest& manifest) const {
  if (job_.checkpoint.every_passes) {
    return IsMultiple(manifest.passes(), job_.checkpoint.every_passes);
  }
  return environment_.clock.Now() >= next_save_time_;
}

Status Steward::Save(const proto::Manifest& manifest) {
  if (saved_passes_ == manifest.passes()) return {};
  const double started = environment_.clock.Now();
  PSCTL_TRY(reporter_->Sync());
  PSCTL_TRY(run_.Commit(manifest, [this](const std::string& directory, proto::Manifest* parts) {
    return start_.director.Save(directory, parts);
  }));
  saved_passes_ = manifest.passes();
  PSCTL_TRY(run_.Prune(job_.checkpoint.keep, manifest.early_stopping().best_pass()));
  const double now = environment_.clock.Now();
  next_save_time_ = now + kTrainingPerSave * (now - started);
  return {};
}

std::optional<std::string> Steward::saved() const {
  return saved_passes_ ? std::optional(run_.CheckpointPath(*saved_passes_)) : std::nullopt;
}

}  // namespace psctl
