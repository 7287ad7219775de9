#pragma once

#include <optional>
#include <vector>

#include "engine/input/data_profile.h"
#include "engine/publish/pass_profile.h"
#include "engine/publish/publisher.h"
#include "engine/report/reporter.h"
#include "engine/train/checkpoint_writer.h"
#include "engine/train/recovery.h"
#include "engine/train/save_schedule.h"
#include "engine/train/task_chain.h"

namespace psctl {

// The duties of trainer 0, the chief: it sends admin commands to the servers, and writes the
// checkpoints, versions and reports. There is one for each generation.
//
// Checkpoints and versions are written in the background, one at a time. Training waits only if
// the next is due before the last is done. A failure there is returned by a later call.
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
        publisher_(environment, job, plan.shapes[job.served_phase], run.path(), start_.admin),
        writer_(environment, job, run, start_.admin) {}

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

  // Has the gate check the model that a pass has left. `trained` is the first head's training
  // report in the served phase, and `rescored` is as for Gate::CheckModel.
  Status CheckModel(const psctl::Report& trained, const std::vector<Scores>& rescored,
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

  // Call it between passes. After the `last` pass it stages the final version, and calls Save.
  Status SaveIfDue(const proto::Manifest& manifest, bool last);

  // Saves a checkpoint of a complete pass, unless there is one already, and publishes the version
  // that was staged for that pass. Returns when both are done.
  Status Save(const proto::Manifest& manifest);

  // Call it now and then while waiting between passes. If the newest checkpoint has turned out to
  // be damaged, it saves all rows again.
  Status SaveIfDamaged(const proto::Manifest& manifest);

  // Whether to cut the pass now: to stop, because a pass has gone on for long without a checkpoint,
  // or to report a failure.
  bool WantsCut() const;

  // Saves the manifest from before the pass, with its cut. If the cut was for a stop, returns
  // kStopped once the checkpoint is committed.
  Status SaveCut(proto::Manifest manifest);

  // Sets aside the cut that training resumed from, because it cannot go on from there.
  Status DiscardCut(std::string_view why);

  // Fails if writing in the background has failed. Thread-safe.
  Status CheckWrites() const;

  // As Publisher::AwaitCopies. Call it once training has ended.
  Status AwaitCopies();

  // Waits for the background, and returns the path of the newest checkpoint, if there is one.
  std::optional<std::string> AwaitSaved();

 private:
  bool IsSaveDue(const proto::Manifest& manifest) const;
  Status BeginSave(const proto::Manifest& manifest);
  Status Amend(const proto::Manifest& manifest);
  Status AfterCommit(const proto::Manifest& manifest);
  void InBackground(std::function<Status()> task);
  Status Prune(const proto::Manifest& manifest, const proto::Publishing& published);
  void ShowGate(const proto::Manifest& manifest);
  void ShowSaved(const proto::Manifest& manifest, double time);

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  RunDirectory& run_;
  StartingPoint start_;
  Publisher publisher_;
  CheckpointWriter writer_;
  std::unique_ptr<Reporter> reporter_;
  std::optional<CheckpointId> begun_;  // The newest checkpoint, even if it is still being written.
  bool begun_evaluation_ = false;      // Whether that checkpoint records its own evaluation.
  bool has_staged_ = false;            // Whether a version is waiting for the next checkpoint.
  double pass_start_time_ = 0;
  bool found_best_ = false;  // Whether TrackBest has seen a new best since the last SaveIfDue.
  std::vector<std::string> data_warnings_;
  bool wrote_job_ = false;
  bool has_leftovers_ = false;

  // What the background reports.
  mutable Mutex mutex_;
  Status failure_ PSCTL_GUARDED_BY(mutex_);
  std::optional<CheckpointId> saved_ PSCTL_GUARDED_BY(mutex_);
  SaveSchedule schedule_ PSCTL_GUARDED_BY(mutex_);
  TrainerStatus::Record shown_ PSCTL_GUARDED_BY(mutex_);

  TaskChain background_;  // Last, so that it ends first.
};

}  // namespace psctl
