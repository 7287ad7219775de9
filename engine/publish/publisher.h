#pragma once

#include "engine/cluster/environment.h"
#include "engine/report/report.h"
#include "engine/saved_model/staging.h"
#include "engine/store/admin_client.h"

namespace psctl {

// Decides when a run publishes, and whether to write a base or a delta. Each version is staged,
// recorded in the checkpoint of its pass, and then released. So a crash never leaves a version
// published twice or partly.
class Publisher {
 public:
  // The references must outlive the publisher. `shape` is the served net's.
  Publisher(const Environment& environment, const Job& job, const NetShape& shape,
            const std::string& run, AdminClient& admin)
      : environment_(environment),
        job_(job),
        shape_(shape),
        staging_(environment.files, run),
        admin_(admin) {}

  // Resumes from a checkpoint's record, which may be null, and releases the version that the
  // checkpoint had staged.
  Status Begin(const proto::Publishing* saved);

  // The record to store in the next checkpoint.
  const proto::Publishing& record() const { return record_; }

  // Records the faults that the gate found in the model after the pass of `report`. After a fault,
  // nothing is published until publish.recovery_passes passes have had none.
  void NoteFaults(const Report& report, const std::vector<std::string>& faults);

  enum class Occasion { kPass, kEndOfDay, kEndOfTraining };

  // Stages a version of the servers' current weights, if one is due and the gate allows it.
  // `manifest` describes the end of the current pass. Returns the event to report, if any.
  Result<std::optional<Publication>> Stage(const proto::Manifest& manifest, Occasion occasion);

  bool has_staged() const { return staged_.has_value(); }

  // Publishes the staged version, if there is one. REQUIRES: a checkpoint has stored record().
  Status Release();

 private:
  bool IsDue(const proto::Manifest& manifest, Occasion occasion) const;

  // Returns the version that a delta could be based on, if any.
  Result<std::optional<VersionName>> FindParent(const proto::ModelManifest& next);

  // Fails as kCorruption if the parent is damaged.
  Status Write(std::optional<VersionName> parent, proto::ModelManifest* model);

  // Removes old versions. Warns once if some cannot be removed yet.
  Status Prune();

  const Environment& environment_;
  const Job& job_;
  const NetShape& shape_;
  Staging staging_;
  AdminClient& admin_;
  proto::Publishing record_;
  std::optional<Publication> staged_;
  bool warned_of_lag_ = false;
  bool has_leftovers_ = false;
};

// Summarizes a version for the reports.
Publication Describe(const proto::ModelManifest& version);

}  // namespace psctl
