#pragma once

#include <optional>
#include <vector>

#include "engine/train/publisher.h"
#include "engine/train/recovery.h"
#include "engine/train/reporter.h"

namespace psctl {

// What only the first trainer does, in one generation: it directs the servers, and writes the
// checkpoints, versions and reports. `manifest` is always that of the last whole pass.
class Steward {
 public:
  // The references must outlive the steward.
  Steward(const Environment& environment, const Job& job, const Plan& plan, RunDirectory& run,
          StartingPoint start)
      : environment_(environment),
        job_(job),
        plan_(plan),
        run_(run),
        start_(std::move(start)),
        publisher_(environment, job, plan.shapes[job.served_phase], run.path(), start_.director) {}

  bool restarts() const { return start_.restarts; }

  // The manifest that training goes on from.
  Result<proto::Manifest> FirstManifest() const;

  // Takes over the run directory. If nothing had been trained, that clears it.
  Status Begin(const proto::Manifest& manifest);

  // Call it before each pass is trained.
  Status NoteTraining();

  Status Report(const std::vector<psctl::Report>& reports) { return reporter_->Add(reports); }
  Status SyncReports() { return reporter_->Sync(); }

  // These three are for a pass that is under way. `manifest` is as it will be at the pass's end,
  // and Publish does nothing for a job that publishes nothing.
  void Judge(const psctl::Report& served) {
    if (job_.publish) publisher_.Judge(served);
  }
  Status EndDay(const proto::Manifest& manifest);
  Status Publish(const proto::Manifest& manifest, Publisher::Occasion occasion);

  bool IsSaveDue(const proto::Manifest& manifest) const;

  // Saves that pass unless it has been saved, and releases the version that was staged for it.
  Status Save(const proto::Manifest& manifest);

  // The newest checkpoint, once there is one.
  std::optional<std::string> saved() const;

 private:
  Status Commit(proto::Manifest manifest);

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  RunDirectory& run_;
  StartingPoint start_;
  Publisher publisher_;
  std::vector<uint64_t> day_ends_;  // As in the manifest.
  std::unique_ptr<Reporter> reporter_;
  std::optional<uint64_t> saved_passes_;
  bool saved_verdict_ = false;  // Whether that checkpoint has early stopping's verdict on itself.
  double next_save_time_ = 0;
  bool wrote_job_ = false;
};

}  // namespace psctl
