// The part of Chief that writes checkpoints and versions.
#include "engine/base/path.h"
#include "engine/publish/retention.h"
#include "engine/train/chief.h"

namespace psctl {
namespace {

bool IsEvaluated(const proto::Manifest& manifest) {
  return manifest.passes() > 0 && manifest.early_stopping().evaluated_pass() == manifest.passes();
}

}  // namespace

Status Chief::Begin() {
  const proto::Manifest& manifest = start_.manifest;
  const std::optional<Checkpoint>& checkpoint = start_.checkpoint;
  if (checkpoint) {
    begun_ = CheckpointId::Of(checkpoint->manifest);
    begun_evaluation_ = IsEvaluated(manifest);
    // Prune before writing anything, so that lowering checkpoint.keep can free a full disk.
    PSCTL_TRY(Prune(checkpoint->manifest, checkpoint->manifest.publishing()));
  } else {
    PSCTL_ASSIGN(const std::optional<std::string> attempt, run_.StartOver());
    if (attempt) {
      environment_.logger.Info(fmt::format(
          "the earlier attempt is set aside as {}; psctl rewind --attempt {} brings it back",
          *attempt, BaseName(*attempt)));
    }
  }
  PSCTL_TRY(publisher_.Begin(checkpoint ? &checkpoint->manifest.publishing() : nullptr));
  PSCTL_ASSIGN(reporter_, Reporter::Open(environment_, job_, run_, manifest));
  if (checkpoint) {
    if (!start_.migrates) writer_.SetParent(*checkpoint);
    PSCTL_ASSIGN(const FileInfo info,
                 environment_.files.Stat(JoinPath(checkpoint->directory, kManifestName)));
    proto::Manifest shown = checkpoint->manifest;
    *shown.mutable_publishing() = publisher_.record();
    ShowSaved(shown,
              std::chrono::duration<double>(std::chrono::nanoseconds(info.modified)).count());
    ShowGate(manifest);
    return {};
  }
  wrote_job_ = true;
  PSCTL_TRY(run_.WriteJob(job_));
  return Save(manifest);  // A run then has a checkpoint however early it is stopped.
}

Status Chief::EndDay(const proto::Manifest& manifest) {
  PSCTL_TRY(start_.admin.BeginEndDay(manifest.steps()));
  return StageVersion(manifest, Publisher::Occasion::kEndOfDay);
}

Status Chief::StageVersion(const proto::Manifest& manifest, Publisher::Occasion occasion) {
  if (!publisher_.NoteOccasion(manifest, occasion)) return {};
  PSCTL_TRY(background_.Wait());
  PSCTL_TRY(run_.CheckHeld());
  PSCTL_ASSIGN(const std::optional<Publication> held, publisher_.Stage(manifest));
  if (held) return reporter_->Add(*held);
  has_staged_ = true;
  reporter_->Reserve();
  InBackground([this]() -> Status {
    PSCTL_ASSIGN(const Publication publication, publisher_.FinishStaged());
    return reporter_->AddReserved(publication);
  });
  return {};
}

void Chief::InBackground(std::function<Status()> task) {
  background_.Add([this, task = std::move(task)] {
    Status status = task();
    // A removed directory would explain the failure better.
    if (const Status held = status.ok() ? status : run_.CheckHeld();
        held.code() == Status::Code::kFailed) {
      status = held;
    }
    const MutexLock lock(mutex_);
    return failure_ = status;
  });
}

Status Chief::CheckWrites() const {
  const MutexLock lock(mutex_);
  return failure_;
}

bool Chief::IsSaveDue(const proto::Manifest& manifest) const {
  // A cut serves only a job with the same batches, so the end of its pass is saved too.
  if (has_staged_ || IsRestorePoint(job_, manifest) || writer_.is_damaged() ||
      (begun_ && begun_->is_cut())) {
    return true;
  }
  if (job_.checkpoint.every_passes) {
    return IsMultiple(manifest.passes(), job_.checkpoint.every_passes);
  }
  if (background_.is_busy()) return false;
  const MutexLock lock(mutex_);
  return schedule_.IsDueBetweenPasses(environment_.clock.Now());
}

bool Chief::WantsCut() const {
  if (environment_.stop || !CheckWrites().ok()) return true;
  if (job_.checkpoint.every_passes || background_.is_busy()) return false;
  const MutexLock lock(mutex_);
  return schedule_.IsDueInPass(environment_.clock.Now(), pass_start_time_);
}

Status Chief::SaveIfDue(const proto::Manifest& manifest, bool last) {
  const bool best = std::exchange(found_best_, false);
  if (!last) return best || IsSaveDue(manifest) ? BeginSave(manifest) : Status();
  PSCTL_TRY(StageVersion(manifest, Publisher::Occasion::kEndOfTraining));
  return Save(manifest);
}

Status Chief::Save(const proto::Manifest& manifest) {
  environment_.status.Begin(TrainerStatus::Activity::kSaving);
  const bool is_new = begun_ != CheckpointId::Of(manifest);
  PSCTL_TRY(BeginSave(manifest));
  PSCTL_TRY(background_.Wait());
  // This may be the last chance to replace a damaged file, so older ones get about a second.
  const int64_t bytes = is_new && !writer_.shares_files() ? 0 : 512 << 20;
  if (!writer_.FindDamage(bytes)) return {};
  PSCTL_TRY(BeginSave(manifest));
  return background_.Wait();
}

Status Chief::SaveIfDamaged(const proto::Manifest& manifest) {
  return !background_.is_busy() && writer_.FindDamage(0) ? BeginSave(manifest) : Status();
}

Status Chief::SaveCut(proto::Manifest manifest) {
  PSCTL_TRY(background_.Wait());  // For the line of a version that this pass has staged.
  manifest.mutable_cut()->set_report_lines(reporter_->LinesOfPass(manifest.passes() + 1));
  if (!environment_.stop) return BeginSave(manifest);
  PSCTL_TRY(Save(manifest));
  return environment_.CheckNotStopped();
}

Status Chief::DiscardCut(std::string_view why) {
  PSCTL_CHECK(start_.checkpoint.has_value());
  PSCTL_TRY(SetCutAside(environment_.logger, run_, start_.checkpoint->directory, why));
  const MutexLock lock(mutex_);
  saved_.reset();
  return {};
}

// Training may end at a pass that was already saved. Only a version or an evaluation can then be
// new, so amending the manifest is enough.
Status Chief::Amend(const proto::Manifest& manifest) {
  PSCTL_TRY(background_.Wait());
  PSCTL_ASSIGN(Checkpoint saved,
               Checkpoint::Open(environment_.files, run_.CheckpointPath({manifest.passes()})));
  if (IsEvaluated(manifest)) *saved.manifest.mutable_early_stopping() = manifest.early_stopping();
  proto::Publishing published = publisher_.record();
  // The saved rows do not show that a version has been made of them since.
  if (std::exchange(has_staged_, false) || start_.migrates) published.clear_tracked_settings();
  if (published.ByteSizeLong() > 0) *saved.manifest.mutable_publishing() = published;
  PSCTL_TRY(reporter_->Sync());
  PSCTL_TRY(run_.Amend(saved.manifest));
  return AfterCommit(saved.manifest);
}

Status Chief::BeginSave(const proto::Manifest& manifest) {
  const bool is_saved = begun_ == CheckpointId::Of(manifest) && !writer_.is_damaged();
  const bool has_news = has_staged_ || (IsEvaluated(manifest) && !begun_evaluation_);
  if (is_saved && !has_news) return {};
  begun_evaluation_ = IsEvaluated(manifest);
  if (is_saved) return Amend(manifest);

  // Staging a version has waited for the last checkpoint, and this one need not wait for the
  // version.
  const bool follows_version = std::exchange(has_staged_, false);
  if (!follows_version) PSCTL_TRY(background_.Wait());
  const double started = environment_.clock.Now();
  begun_ = CheckpointId::Of(manifest);
  if (Status begun = writer_.Begin(manifest, follows_version && publisher_.staged_a_base());
      !begun.ok()) {
    writer_.Abandon();
    PSCTL_TRY(run_.CheckHeld());
    return begun;
  }
  const auto commit = [this](proto::Manifest* saved, proto::Publishing published) -> Status {
    if (published.id() == 0) published.set_id(publisher_.record().id());
    if (published.ByteSizeLong() > 0) *saved->mutable_publishing() = published;
    PSCTL_TRY(writer_.AwaitFiles(saved));
    PSCTL_TRY(reporter_->Sync());
    return writer_.Commit(*saved);
  };
  InBackground([=, this, saved = manifest, published = publisher_.record()]() mutable -> Status {
    if (Status committed = commit(&saved, published); !committed.ok()) {
      writer_.Abandon();
      return committed;
    }
    PSCTL_TRY(AfterCommit(saved));
    const MutexLock lock(mutex_);
    schedule_.NoteSave(started, environment_.clock.Now());
    return {};
  });
  return {};
}

Status Chief::AfterCommit(const proto::Manifest& manifest) {
  const Status released = publisher_.Release();
  ShowSaved(manifest, environment_.clock.UnixTime());
  PSCTL_TRY(released);
  return Prune(manifest, manifest.publishing());
}

Status Chief::Prune(const proto::Manifest& manifest, const proto::Publishing& published) {
  PSCTL_TRY(run_.Prune(job_.checkpoint.keep, SparedPasses(job_, manifest, published)));
  const Status removed = run_.RemoveLeftovers();
  if (!std::exchange(has_leftovers_, !removed.ok()) && !removed.ok()) {
    environment_.logger.Warning(removed.message() + "; trying again after the next checkpoint");
  }
  return {};
}

// `time` is in seconds since 1970.
void Chief::ShowSaved(const proto::Manifest& manifest, double time) {
  const MutexLock lock(mutex_);
  saved_ = CheckpointId::Of(manifest);
  shown_ = {time, manifest.passes(), manifest.publishing().version(),
            manifest.publishing().passes(), shown_.gate_fault};
  environment_.status.Set(shown_);
}

Status Chief::AwaitCopies() {
  PSCTL_TRY(background_.Wait());
  return publisher_.AwaitCopies();
}

std::optional<std::string> Chief::AwaitSaved() {
  static_cast<void>(background_.Wait());  // Whatever ends training has already been returned.
  const MutexLock lock(mutex_);
  return saved_ ? std::optional(run_.CheckpointPath(*saved_)) : std::nullopt;
}

}  // namespace psctl
