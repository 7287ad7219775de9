#pragma once

#include <optional>
#include <vector>

#include "engine/input/data_profile.h"
#include "engine/publish/pass_profile.h"
#include "engine/publish/publisher.h"
#include "engine/report/reporter.h"
#include "engine/train/recovery.h"

namespace psctl {

// The duties of trainer 0, the chief: it sends admin commands to the servers, and writes the
// checkpoints, versions and reports. There is one for each generation.
//
// During a pass, the `manifest` arguments already describe the state at the end of that pass.
class Chief {
 public:
  // The references must outlive the chief.
  Chief(const Environment& environment, const Job& job, const Plan& plan, RunDirectory& run,
        StartingPoint start)
      : environment_(environment),
        job_(job),
        plan_(plan),
        run_(run),
        start_(std::move(start)),
        publisher_(environment, job, plan.shapes[job.served_phase], run.path(), start_.admin) {}

  bool starts_over() const { return !start_.checkpoint; }

  // The manifest that training starts or resumes from.
  const proto::Manifest& first_manifest() const { return start_.manifest; }

  // Takes over the run directory. If the run starts over, what was there is set aside.
  Status Begin();

  // For a run that has already finished. Fails if the job changes settings that only affect
  // training, since the changes would silently have no effect. The message names the settings.
  Status CheckNoIdleChanges() const;

  // Call it before each pass is trained or skipped.
  Status BeginPass(const Pass& pass, const proto::Manifest& manifest);

  // Adds `by_head` to each head's output bias, in every net. REQUIRES: nothing has been trained.
  Status ShiftBiases(const std::vector<NetShape>& shapes, const std::vector<float>& by_head);

  // Keeps the warnings about the first training rows, and logs them once the profile is complete.
  Status NoteDataProfile(const DataProfile& profile, bool complete);
  // Logs the warnings that NoteDataProfile still holds.
  void WarnOfData();

  // Has the gate screen a pass, and sets `*admitted` to whether to train on it.
  Status Screen(const Pass& pass, const PassProfile& profile, proto::Manifest* manifest,
                bool* admitted);

  // Has the gate check the model that a pass has left. `trained` are the training reports of the
  // served phase, and `rescored` is as for Gate::CheckModel.
  Status CheckModel(const std::vector<psctl::Report>& trained, const std::vector<Scores>& rescored,
                    proto::Manifest* manifest);

  // Writes reports to the log, metrics.jsonl and TensorBoard.
  Status Report(const std::vector<psctl::Report>& reports);
  // Reports the training of one phase, and records the served phase's shares of unknown ids.
  Status ReportPhase(const Pass& pass, size_t phase, const std::vector<psctl::Report>& reports,
                     proto::Manifest* manifest);
  Status SyncReports() { return reporter_->Sync(); }

  // Records an evaluation for early stopping or, in a job without it, as that of an epoch. If it is
  // the best so far, the next SaveIfDue saves.
  Status TrackBest(const std::vector<psctl::Report>& evaluation, proto::Manifest* manifest);

  // Records an evaluation for train.plateau, and lowers the learning rates if that is due.
  Status TrackPlateau(const std::vector<psctl::Report>& evaluation, proto::Manifest* manifest);

  // Tells the accessors that a day has ended, and stages that day's base version.
  Status EndDay(const proto::Manifest& manifest);

  // Stages a version, if the job publishes and one is due. The next save publishes it.
  Status StageVersion(const proto::Manifest& manifest, Publisher::Occasion occasion);

  // Call it between passes. After the `last` pass it stages the final version, and always saves.
  Status SaveIfDue(const proto::Manifest& manifest, bool last);

  // Saves a checkpoint of a complete pass, unless there is one already. Then publishes the version
  // that was staged for that pass.
  Status Save(const proto::Manifest& manifest);

  // The path of the newest checkpoint, once there is one.
  std::optional<std::string> saved() const;

 private:
  bool IsSaveDue(const proto::Manifest& manifest) const;
  Status Commit(proto::Manifest manifest);
  Status Prune(const proto::Manifest& manifest, const proto::Publishing& published);
  void ShowRecord(const proto::Manifest& manifest);

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  RunDirectory& run_;
  StartingPoint start_;
  Publisher publisher_;
  std::unique_ptr<Reporter> reporter_;
  std::optional<uint64_t> saved_passes_;
  bool saved_evaluation_ = false;  // Whether that checkpoint records its own evaluation.
  double saved_time_ = 0;          // Seconds since 1970.
  double next_save_time_ = 0;
  bool found_best_ = false;  // Whether TrackBest has seen a new best since the last SaveIfDue.
  std::vector<std::string> data_warnings_;
  bool wrote_job_ = false;
  bool has_leftovers_ = false;
};

}  // namespace psctl
