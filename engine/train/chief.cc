#include "engine/train/chief.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/job/subsets.h"
#include "engine/publish/gate.h"
#include "engine/publish/retention.h"
#include "engine/train/early_stopping.h"

namespace psctl {
namespace {

// Without checkpoint.every_passes, the time until the next save is kTrainingPerSave times the
// duration of the last one, within these bounds. The upper one limits what a stop has to save.
constexpr double kTrainingPerSave = 20;
constexpr double kLeastSecondsBetweenSaves = 10;
constexpr double kMostSecondsBetweenSaves = 60;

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

Status Chief::CheckNoIdleChanges() const {
  if (!start_.checkpoint) return {};
  PSCTL_ASSIGN(const Job saved, start_.checkpoint->SavedJob(nullptr));
  std::vector<std::string> changed = ChangedTrainingSettings(saved, job_);
  if (job_.train.max_passes.value_or(UINT64_MAX) < start_.manifest.passes()) {
    changed.emplace_back("train.max_passes");
  }
  if (changed.empty()) return {};
  return InvalidArgument(
      "{} has already finished, so the change of {} would have no effect; to train with it, use "
      "--restart or another --output, or add data",
      run_.path(), Join(changed, ", "));
}

Status Chief::BeginPass(const Pass& pass, const proto::Manifest& manifest) {
  PSCTL_TRY(run_.CheckHeld());
  PSCTL_TRY(CheckWrites());
  pass_start_time_ = environment_.clock.Now();
  // Written only now, so that the file always describes a job that has trained in this run.
  if (!std::exchange(wrote_job_, true)) PSCTL_TRY(run_.WriteJob(job_));
  // A pass that is resumed from a cut has reported these already.
  if (manifest.has_cut()) return {};
  for (const LostTimeSplit& split : pass.end().lost) {
    PSCTL_TRY(reporter_->Add(manifest.passes(), split));
    if (split.cause != LostTimeSplit::Cause::kLate) environment_.status.CountLostTimeSplit();
  }
  if (pass.end().left_out) {
    environment_.logger.Info("skipping " +
                             NameOfPass(manifest.passes(), TimeSplitName(pass.end().period.begin)));
  }
  return {};
}

Status Chief::ShiftBiases(const std::vector<NetShape>& shapes, const std::vector<float>& by_head) {
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    DenseValues values = shapes[phase].InitialValues(job_, phase);
    for (size_t head = 0; head < by_head.size(); ++head) {
      values.weights[shapes[phase].head_biases[head]] += by_head[head];
    }
    PSCTL_TRY(start_.admin.SetNet(phase, values));
  }
  return {};
}

Status Chief::NoteDataProfile(const DataProfile& profile, bool complete) {
  if (profile.rows() > 0) data_warnings_ = profile.Warnings();
  if (complete) WarnOfData();
  return {};
}

void Chief::WarnOfData() {
  for (const std::string& warning : std::exchange(data_warnings_, {})) {
    environment_.logger.Warning("data.train: " + warning);
  }
}

Status Chief::Screen(const Pass& pass, const PassProfile& profile, proto::Manifest* manifest,
                     bool* admitted) {
  const Period period = pass.end().period;
  proto::GateHistory* history = manifest->mutable_gate();
  const Gate::Screening screening =
      Gate(job_, history).Screen(profile, period.OverlapsAny(job_.publish->gate.accept));
  history->clear_rejection();
  ShowGate(*manifest);
  *admitted = !screening.rejected;
  if (screening.faults.empty()) return {};
  const std::string time_split = job_.online ? TimeSplitName(period.begin) : "";
  const std::string faults = DescribeFaults(manifest->passes(), time_split, screening.faults);
  if (!screening.rejected) {
    environment_.logger.Warning(faults +
                                "; this has lasted or was accepted, so training takes it up");
    return {};
  }
  history->set_rejection(faults);
  environment_.logger.Warning(faults + "; the gate rejects it, so it is not trained on");
  environment_.status.CountRejectedPass();
  ShowGate(*manifest);
  Publication rejection;
  rejection.pass = manifest->passes();
  rejection.fault = faults;
  rejection.rejected = true;
  return reporter_->Add(rejection);
}

Status Chief::CheckModel(const psctl::Report& trained, const std::vector<Scores>& rescored,
                         proto::Manifest* manifest) {
  publisher_.NoteFaults(trained,
                        Gate(job_, manifest->mutable_gate()).CheckModel(trained.scores, rescored));
  ShowGate(*manifest);
  return {};
}

Status Chief::Report(const std::vector<psctl::Report>& reports) {
  PSCTL_TRY(run_.CheckHeld());
  return reporter_->Add(reports);
}

Status Chief::ReportPhase(const Pass& pass, size_t phase, const std::vector<psctl::Report>& reports,
                          proto::Manifest* manifest) {
  PSCTL_TRY(Report(reports));
  // In a later epoch, every id has been seen.
  if (phase == job_.served_phase && pass.end().epoch == 0) {
    RecordUnknownIds(job_, reports[0].ids, manifest->mutable_unknown_ids());
  }
  return {};
}

Status Chief::TrackBest(const std::vector<psctl::Report>& evaluation, proto::Manifest* manifest) {
  if (job_.train.patience) {
    PSCTL_ASSIGN(found_best_,
                 RecordEvaluation(job_, evaluation[0], manifest->mutable_early_stopping()));
  } else {
    found_best_ = RecordEpoch(job_, plan_, evaluation[0], manifest->mutable_best_epoch());
  }
  return {};
}

Status Chief::TrackPlateau(const std::vector<psctl::Report>& evaluation,
                           proto::Manifest* manifest) {
  proto::Plateau* record = manifest->mutable_plateau();
  PSCTL_ASSIGN(const bool falls, RecordPlateau(job_, plan_, evaluation[0], record));
  if (!falls) return {};
  environment_.logger.Info(
      fmt::format("{} has not improved since pass {}, so the learning rates fall to {:.3g} of "
                  "their settings",
                  record->best().metric(), record->best().best_pass(), record->scale()));
  return {};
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
  return environment_.clock.Now() >= next_save_time_;
}

bool Chief::WantsCut() const {
  if (environment_.stop || !CheckWrites().ok()) return true;
  if (job_.checkpoint.every_passes || background_.is_busy()) return false;
  const MutexLock lock(mutex_);
  return environment_.clock.Now() >=
         std::max(pass_start_time_, last_save_time_) + kMostSecondsBetweenSaves;
}

Status Chief::SaveIfDue(const proto::Manifest& manifest, bool last) {
  const bool best = std::exchange(found_best_, false);
  if (!last) return best || IsSaveDue(manifest) ? BeginSave(manifest) : Status();
  PSCTL_TRY(StageVersion(manifest, Publisher::Occasion::kEndOfTraining));
  return Save(manifest);
}

Status Chief::Save(const proto::Manifest& manifest) {
  environment_.status.Begin(TrainerStatus::Activity::kSaving);
  PSCTL_TRY(BeginSave(manifest));
  PSCTL_TRY(background_.Wait());
  // There may be no later checkpoint to take the place of one that has turned out to be damaged.
  if (!writer_.is_damaged()) return {};
  PSCTL_TRY(BeginSave(manifest));
  return background_.Wait();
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
    last_save_time_ = environment_.clock.Now();
    next_save_time_ =
        last_save_time_ + std::clamp(kTrainingPerSave * (last_save_time_ - started),
                                     kLeastSecondsBetweenSaves, kMostSecondsBetweenSaves);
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

void Chief::ShowGate(const proto::Manifest& manifest) {
  const bool screens = job_.publish && job_.publish->gate.uses_history;
  const std::string rejection = screens ? manifest.gate().rejection() : "";
  const std::string fault = rejection.empty() ? publisher_.record().fault() : rejection;
  const MutexLock lock(mutex_);
  shown_.gate_fault = fault;
  environment_.status.Set(shown_);
}

// `time` is in seconds since 1970.
void Chief::ShowSaved(const proto::Manifest& manifest, double time) {
  const MutexLock lock(mutex_);
  saved_ = CheckpointId::Of(manifest);
  shown_ = {time, manifest.passes(), manifest.publishing().version(),
            manifest.publishing().passes(), shown_.gate_fault};
  environment_.status.Set(shown_);
}

std::optional<std::string> Chief::AwaitSaved() {
  static_cast<void>(background_.Wait());  // Whatever ends training has already been returned.
  const MutexLock lock(mutex_);
  return saved_ ? std::optional(run_.CheckpointPath(*saved_)) : std::nullopt;
}

}  // namespace psctl
