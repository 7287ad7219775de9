#include "engine/train/steward.h"

#include <algorithm>

#include "engine/train/early_stopping.h"

namespace psctl {
namespace {

// Without checkpoint.every_passes, training runs this many times as long as the last save took
// before it saves again, and at least these seconds.
constexpr double kTrainingPerSave = 20;
constexpr double kLeastSecondsBetweenSaves = 10;

bool IsJudged(const proto::Manifest& manifest) {
  return manifest.passes() > 0 && manifest.early_stopping().judged_pass() == manifest.passes();
}

}  // namespace

Result<proto::Manifest> Steward::FirstManifest() const {
  proto::Manifest manifest = NewManifest(job_, plan_.shapes);
  const proto::Manifest saved = start_.checkpoint ? start_.checkpoint->manifest : proto::Manifest();
  PSCTL_ASSIGN(*manifest.mutable_early_stopping(),
               ResumeRecord(job_, plan_.eval, saved.early_stopping()));
  if (start_.origin) *manifest.mutable_origin() = *start_.origin;
  manifest.set_days(start_.days);
  if (!start_.checkpoint) return manifest;
  manifest.set_passes(saved.passes());
  manifest.set_examples(saved.examples());
  manifest.set_steps(saved.steps());
  manifest.set_days(saved.days());
  *manifest.mutable_position() = saved.position();
  if (saved.has_online()) *manifest.mutable_online() = saved.online();
  if (saved.has_origin()) *manifest.mutable_origin() = saved.origin();
  return manifest;
}

Status Steward::Begin(const proto::Manifest& manifest) {
  if (start_.checkpoint) {
    saved_passes_ = manifest.passes();
    saved_verdict_ = IsJudged(manifest);
    environment_.logger.Info("resuming from " + start_.checkpoint->directory);
    const auto& ends = start_.checkpoint->manifest.day_ends();
    day_ends_.assign(ends.end() - std::min<size_t>(ends.size(), job_.checkpoint.keep_days),
                     ends.end());
  } else {
    PSCTL_TRY(run_.Clear());
  }
  PSCTL_TRY(
      publisher_.Begin(start_.checkpoint ? &start_.checkpoint->manifest.publishing() : nullptr));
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

Status Steward::EndDay(const proto::Manifest& manifest) {
  PSCTL_TRY(start_.director.EndDay(manifest.steps()));
  day_ends_.push_back(manifest.passes());
  if (day_ends_.size() > job_.checkpoint.keep_days) day_ends_.erase(day_ends_.begin());
  return Publish(manifest, Publisher::Occasion::kEndOfDay);
}

Status Steward::Publish(const proto::Manifest& manifest, Publisher::Occasion occasion) {
  if (!job_.publish) return {};
  PSCTL_ASSIGN(const std::optional<Publication> publication, publisher_.Stage(manifest, occasion));
  return publication ? reporter_->Add(*publication) : Status();
}

bool Steward::IsSaveDue(const proto::Manifest& manifest) const {
  if (publisher_.has_staged() || (!day_ends_.empty() && day_ends_.back() == manifest.passes())) {
    return true;
  }
  if (job_.checkpoint.every_passes) {
    return IsMultiple(manifest.passes(), job_.checkpoint.every_passes);
  }
  return environment_.clock.Now() >= next_save_time_;
}

Status Steward::Commit(proto::Manifest manifest) {
  // If training turns out to end at a pass that was saved, only a version or a verdict can be new.
  const bool amends = saved_passes_ == manifest.passes();
  if (amends) {
    PSCTL_ASSIGN(Checkpoint saved,
                 Checkpoint::Open(environment_.files, run_.CheckpointPath(manifest.passes())));
    if (IsJudged(manifest)) *saved.manifest.mutable_early_stopping() = manifest.early_stopping();
    manifest = saved.manifest;
  }
  if (publisher_.record().ByteSizeLong() > 0) *manifest.mutable_publishing() = publisher_.record();
  if (amends) return run_.Amend(manifest);
  manifest.mutable_day_ends()->Assign(day_ends_.begin(), day_ends_.end());
  return run_.Commit(manifest, [this](const std::string& directory, proto::Manifest* parts) {
    return start_.director.Save(directory, parts);
  });
}

Status Steward::Save(const proto::Manifest& manifest) {
  const bool has_news = publisher_.has_staged() || (IsJudged(manifest) && !saved_verdict_);
  if (saved_passes_ == manifest.passes() && !has_news) return {};
  const double started = environment_.clock.Now();
  PSCTL_TRY(reporter_->Sync());
  PSCTL_TRY(Commit(manifest));
  saved_passes_ = manifest.passes();
  saved_verdict_ = IsJudged(manifest);
  PSCTL_TRY(publisher_.Release());

  // The checkpoint that is being served is the one to go back to while the gate holds.
  std::set<uint64_t> spared = {manifest.early_stopping().best_pass(), publisher_.record().passes()};
  spared.insert(day_ends_.begin(), day_ends_.end());
  PSCTL_TRY(run_.Prune(job_.checkpoint.keep, spared));
  const double now = environment_.clock.Now();
  next_save_time_ = now + std::max(kLeastSecondsBetweenSaves, kTrainingPerSave * (now - started));
  return {};
}

std::optional<std::string> Steward::saved() const {
  return saved_passes_ ? std::optional(run_.CheckpointPath(*saved_passes_)) : std::nullopt;
}

}  // namespace psctl
