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
// duration of the last one, but at least kLeastSecondsBetweenSaves.
constexpr double kTrainingPerSave = 20;
constexpr double kLeastSecondsBetweenSaves = 10;

bool IsEvaluated(const proto::Manifest& manifest) {
  return manifest.passes() > 0 && manifest.early_stopping().evaluated_pass() == manifest.passes();
}

}  // namespace

Status Chief::Begin() {
  const proto::Manifest& manifest = start_.manifest;
  const std::optional<Checkpoint>& checkpoint = start_.checkpoint;
  if (checkpoint) {
    saved_passes_ = manifest.passes();
    saved_evaluation_ = IsEvaluated(manifest);
    PSCTL_ASSIGN(const FileInfo info,
                 environment_.files.Stat(JoinPath(checkpoint->directory, kManifestName)));
    saved_time_ = std::chrono::duration<double>(std::chrono::nanoseconds(info.modified)).count();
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
  PSCTL_ASSIGN(Reporter reporter, Reporter::Open(environment_, job_, run_, manifest.passes()));
  reporter_ = std::make_unique<Reporter>(std::move(reporter));
  if (checkpoint) {
    ShowRecord(manifest);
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
  // Written only now, so that the file always describes a job that has trained in this run.
  if (!std::exchange(wrote_job_, true)) PSCTL_TRY(run_.WriteJob(job_));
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
  ShowRecord(*manifest);
  Publication rejection;
  rejection.pass = manifest->passes();
  rejection.fault = faults;
  rejection.rejected = true;
  return reporter_->Add(rejection);
}

Status Chief::CheckModel(const std::vector<psctl::Report>& trained,
                         const std::vector<Scores>& rescored, proto::Manifest* manifest) {
  publisher_.NoteFaults(
      trained[0], Gate(job_, manifest->mutable_gate()).CheckModel(trained[0].scores, rescored));
  ShowRecord(*manifest);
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
  PSCTL_TRY(start_.admin.EndDay(manifest.steps()));
  return StageVersion(manifest, Publisher::Occasion::kEndOfDay);
}

Status Chief::StageVersion(const proto::Manifest& manifest, Publisher::Occasion occasion) {
  if (!job_.publish) return {};
  PSCTL_TRY(run_.CheckHeld());
  PSCTL_ASSIGN(const std::optional<Publication> publication, publisher_.Stage(manifest, occasion));
  return publication ? reporter_->Add(*publication) : Status();
}

bool Chief::IsSaveDue(const proto::Manifest& manifest) const {
  if (publisher_.has_staged() || IsRestorePoint(job_, manifest)) return true;
  if (job_.checkpoint.every_passes) {
    return IsMultiple(manifest.passes(), job_.checkpoint.every_passes);
  }
  return environment_.clock.Now() >= next_save_time_;
}

Status Chief::SaveIfDue(const proto::Manifest& manifest, bool last) {
  if (last) PSCTL_TRY(StageVersion(manifest, Publisher::Occasion::kEndOfTraining));
  const bool best = std::exchange(found_best_, false);
  return environment_.stop || last || best || IsSaveDue(manifest) ? Save(manifest) : Status();
}

Status Chief::Commit(proto::Manifest manifest) {
  // Training may end at a pass that was already saved. Only a version or an evaluation can then be
  // new, so amending the manifest is enough.
  const bool amends = saved_passes_ == manifest.passes();
  if (amends) {
    PSCTL_ASSIGN(Checkpoint saved,
                 Checkpoint::Open(environment_.files, run_.CheckpointPath(manifest.passes())));
    if (IsEvaluated(manifest)) *saved.manifest.mutable_early_stopping() = manifest.early_stopping();
    manifest = saved.manifest;
  }
  if (publisher_.record().ByteSizeLong() > 0) *manifest.mutable_publishing() = publisher_.record();
  if (amends) return run_.Amend(manifest);
  return run_.Commit(manifest, [this](const std::string& directory, proto::Manifest* parts) {
    return start_.admin.Save(directory, parts);
  });
}

Status Chief::Save(const proto::Manifest& manifest) {
  const bool has_news = publisher_.has_staged() || (IsEvaluated(manifest) && !saved_evaluation_);
  if (saved_passes_ == manifest.passes() && !has_news) return {};
  environment_.status.Begin(TrainerStatus::Activity::kSaving);
  const double started = environment_.clock.Now();
  PSCTL_TRY(reporter_->Sync());
  PSCTL_TRY(Commit(manifest));
  saved_passes_ = manifest.passes();
  saved_evaluation_ = IsEvaluated(manifest);
  saved_time_ = environment_.clock.UnixTime();
  PSCTL_TRY(publisher_.Release());
  ShowRecord(manifest);
  PSCTL_TRY(Prune(manifest, publisher_.record()));
  const double now = environment_.clock.Now();
  next_save_time_ = now + std::max(kLeastSecondsBetweenSaves, kTrainingPerSave * (now - started));
  return {};
}

Status Chief::Prune(const proto::Manifest& manifest, const proto::Publishing& published) {
  PSCTL_TRY(run_.Prune(job_.checkpoint.keep, SparedPasses(job_, manifest, published)));
  const Status removed = run_.RemoveLeftovers();
  if (!std::exchange(has_leftovers_, !removed.ok()) && !removed.ok()) {
    environment_.logger.Warning(removed.message() + "; trying again after the next checkpoint");
  }
  return {};
}

void Chief::ShowRecord(const proto::Manifest& manifest) {
  const proto::Publishing& published = publisher_.record();
  const bool screens = job_.publish && job_.publish->gate.uses_history;
  const std::string rejection = screens ? manifest.gate().rejection() : "";
  environment_.status.Set(TrainerStatus::Record{saved_time_, saved_passes_.value_or(0),
                                                published.version(), published.passes(),
                                                rejection.empty() ? published.fault() : rejection});
}

std::optional<std::string> Chief::saved() const {
  return saved_passes_ ? std::optional(run_.CheckpointPath(*saved_passes_)) : std::nullopt;
}

}  // namespace psctl
