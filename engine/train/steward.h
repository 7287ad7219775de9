#pragma once

#include <optional>
#include <vector>

#include "engine/train/recovery.h"
#include "engine/train/reporter.h"

namespace psctl {

// What only the first trainer does, in one generation: it directs the servers, and writes the
// checkpoints and reports. `manifest` is always that of the last whole pass.
class Steward {
 public:
  // The references must outlive the steward.
  Steward(const Environment& environment, const Job& job, RunDirectory& run, StartingPoint start)
      : environment_(environment), job_(job), run_(run), start_(std::move(start)) {}

  bool restarts() const { return start_.restarts; }

  // The manifest that training goes on from.
  Result<proto::Manifest> FirstManifest(const Plan& plan) const;

  // Takes over the run directory. If nothing had been trained, that clears it.
  Status Begin(const proto::Manifest& manifest);

  // Call it before each pass is trained.
  Status NoteTraining();

  Status Report(const std::vector<psctl::Report>& reports) { return reporter_->Add(reports); }
  Status SyncReports() { return reporter_->Sync(); }
  Status EndDay(uint64_t step) { return start_.director.EndDay(step); }

  bool IsSaveDue(const proto::Manifest& manifest) const;

  // Does nothing if that pass has been saved.
  Status Save(const proto::Manifest& manifest);

  // The newest checkpoint, once there is one.
  std::optional<std::string> saved() const;

 private:
  const Environment& environment_;
  const Job& job_;
  RunDirectory& run_;
  StartingPoint start_;
  std::unique_ptr<Reporter> reporter_;
  std::optional<uint64_t> saved_passes_;
  double next_save_time_ = 0;
  bool wrote_job_ = false;
};

// Whether something that is due every so many passes is due now. Never, for none or 0.
inline bool IsMultiple(uint64_t passes, std::optional<uint64_t> every) {
  return every.value_or(0) > 0 && passes % every.value_or(1) == 0;
}

}  // namespace psctl
