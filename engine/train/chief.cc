#include "engine/train/chief.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/job/subsets.h"
#include "engine/publish/gate.h"
#include "engine/train/early_stopping.h"

namespace psctl {

Status Chief::CheckNoIdleChanges() const {
  if (!start_.checkpoint) return {};
  PSCTL_ASSIGN(const Job saved, start_.checkpoint->SavedJob(nullptr));
  std::vector<std::string> changed = ChangedTrainingSettings(saved, job_);
  if (job_.train.max_passes.value_or(UINT64_MAX) < start_.manifest.passes()) {
    changed.emplace_back("train.max_passes");
  }
  // With early stopping, the last pass is not evaluated again, so its old scores would stand.
  const auto names = [](const Job& job) {
    std::vector<std::string> bases;
    for (const std::string& path : job.data.eval.patterns) bases.push_back(BaseName(path));
    return bases;
  };
  if (job_.train.patience && job_.data.validation && !names(job_).empty() &&
      names(job_) != names(saved)) {
    return InvalidArgument(
        "{} has already finished, so the change of data.eval would have no effect; score those "
        "rows with psctl eval",
        run_.path());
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

void Chief::ShowGate(const proto::Manifest& manifest) {
  const bool screens = job_.publish && job_.publish->gate.uses_history;
  const std::string rejection = screens ? manifest.gate().rejection() : "";
  const std::string fault = rejection.empty() ? publisher_.record().fault() : rejection;
  const MutexLock lock(mutex_);
  shown_.gate_fault = fault;
  environment_.status.Set(shown_);
}

}  // namespace psctl
