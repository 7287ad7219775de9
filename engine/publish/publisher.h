#pragma once

#include "engine/checkpoint/scrubber.h"
#include "engine/cluster/environment.h"
#include "engine/publish/version_copier.h"
#include "engine/report/report.h"
#include "engine/saved_model/staging.h"
#include "engine/store/admin_client.h"

namespace psctl {

// Decides when a run publishes, and whether to write a base or a delta. Each version is staged,
// recorded in the checkpoint of its pass, and then released. So a crash never leaves a version
// published twice or partly.
//
// FinishStaged and Release may run on another thread. Stage must then wait until both have
// returned.
class Publisher {
 public:
  // The references must outlive the publisher. `shape` is the served net's.
  Publisher(const Environment& environment, const Job& job, const NetShape& shape,
            const std::string& run, AdminClient& admin)
      : environment_(environment),
        job_(job),
        shape_(shape),
        run_(run),
        staging_(environment.files, run),
        admin_(admin),
        scrubber_(environment.files) {}

  // Resumes from a checkpoint's record, which may be null, and releases the version that the
  // checkpoint had staged.
  Status Begin(const proto::Publishing* saved);

  // The record to store in the next checkpoint. A staged version's id is missing until FinishStaged
  // has returned. Thread-safe.
  proto::Publishing record() const;

  // Records the faults that the gate found in the model after the pass of `report`. After a fault,
  // nothing is published until publish.recovery_passes passes have had none.
  void NoteFaults(const Report& report, const std::vector<std::string>& faults);

  enum class Occasion { kPass, kEndOfDay, kEndOfTraining };

  // Returns whether a version is due. `manifest` describes the end of the current pass.
  bool NoteOccasion(const proto::Manifest& manifest, Occasion occasion);

  // Has the servers begin to write the version that is due, from their current weights. If the gate
  // holds it back instead, returns the event to report.
  Result<std::optional<Publication>> Stage(const proto::Manifest& manifest);

  // Waits for the servers, completes the staged version, and returns the event to report.
  Result<Publication> FinishStaged();

  // Whether the version that Stage began last is a base.
  bool staged_a_base() const { return staged_a_base_; }

  // Publishes the staged version, if there is one. REQUIRES: a checkpoint has stored record().
  Status Release();

  // Waits until publish.to, if it is set, has every version that was released.
  Status AwaitCopies();

 private:
  struct Staged {
    std::string directory;
    proto::ModelManifest model;
    DenseValues net;
  };

  bool IsDue(const proto::Manifest& manifest, Occasion occasion) const PSCTL_REQUIRES(mutex_);

  // Whether `next` can be a delta to the newest version. Fails as kCorruption if that version, or
  // one that it needs, is damaged.
  Result<bool> CanBeDelta(const proto::ModelManifest& next, const proto::Publishing& record);
  Status ReadChain();
  void AddToChain(const proto::ModelManifest& version, std::vector<ListedFile>* files);

  // Removes old versions. Warns once if some cannot be removed yet.
  Status Prune();

  const Environment& environment_;
  const Job& job_;
  const NetShape& shape_;
  const std::string run_;
  Staging staging_;
  AdminClient& admin_;
  mutable Mutex mutex_;
  proto::Publishing record_ PSCTL_GUARDED_BY(mutex_);
  std::optional<Staged> staged_;
  bool staged_a_base_ = false;

  // The newest base and its deltas, once they have been read or written.
  std::vector<VersionName> chain_;
  proto::ModelManifest newest_;
  uint64_t base_bytes_ = 0;
  uint64_t delta_bytes_ = 0;
  Scrubber scrubber_;

  bool warned_of_lag_ = false;
  bool has_leftovers_ = false;
  std::unique_ptr<VersionCopier> copier_;  // Null without publish.to.
};

// Summarizes a version for the reports.
Publication Describe(const proto::ModelManifest& version);

}  // namespace psctl
