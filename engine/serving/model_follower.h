#pragma once

#include <atomic>

#include "engine/base/clock.h"
#include "engine/inference/model.h"
#include "engine/saved_model/pins.h"

namespace psctl {

// Keeps the served model up to date with what is on disk: either a single model that exports
// replace, or a run's versions. An unusable update is refused with a warning, and retried with
// backoff. The follower takes a lease on a pinned version, so that the trainer does not prune it.
//
// The first mapped model is served at once, and verified between polls. If a mapped model proves to
// be damaged, the follower looks for a sound one as if it had none. A model that would replace
// another is always verified first.
class ModelFollower {
 public:
  struct Options {
    std::string path;  // A model, a version, a run, or its folder of versions.
    std::optional<uint64_t> pin = std::nullopt;
    // While this file contains a version number, that version is pinned.
    std::optional<std::string> pin_file = std::nullopt;

    // If set, the follower can also serve a checkpoint, or a run that publishes nothing. No gate
    // checks such a run's later checkpoints, so the follower keeps the checkpoint that it started
    // with.
    const PluginLoader* plugins = nullptr;

    Placement placement = {};  // The follower sets `copies` and `verifies_first`.
  };

  // Any thread may read these.
  struct Stats {
    std::atomic<uint64_t> whole_models = 0;
    std::atomic<uint64_t> deltas = 0;
    std::atomic<uint64_t> refusals = 0;
    std::atomic<uint64_t> pin = 0;
    std::atomic<bool> pin_unprotected = false;  // Whether the trainer may prune the pinned version.
    std::atomic<double> update_time = 0;        // In seconds since 1970.
  };

  // Called with each whole model that replaces the served model. Deltas are applied to the served
  // model in place, without a call.
  using Install = std::function<void(std::shared_ptr<const Model>)>;

  // The references must outlive the follower.
  ModelFollower(FileSystem& files, const Clock& clock, Logger& logger, Options options,
                Stats& stats, Leases& leases, Install install);

  // Checks the path for the first time, and loads a model if there is one. Fails only if waiting
  // for a version could not help.
  Status Start();

  // Checks the path again, but a URL only once a second, and applies any update. Then spends a
  // short time on checking a mapped model.
  void Poll();

 private:
  // What one poll found on disk. Comparing polls avoids repeating a refused update every time.
  struct DiskState {
    bool operator==(const DiskState&) const = default;

    bool is_lone = false;  // Whether the path is a single model.
    std::string folder;    // The folder of the versions.
    std::optional<uint64_t> pin;
    uint64_t lone_number = 0;  // The single model's version number, if it is a version in `folder`.
    std::vector<VersionName> versions;
    uint64_t id = 0;  // The id of the single model, or of the newest version if that is readable.
  };

  Result<bool> StartFromCheckpoint(bool is_run);
  Result<DiskState> ReadDiskState() const;
  Result<DiskState> ReadStateOfLoneModel() const;
  void HoldLeases();
  void LookForUpdate();
  void CheckModel();
  Status ContinueChecks(Model& model);
  Placement placement() const;
  uint64_t EstimateDeltas(const DiskState& state, uint64_t after, uint64_t target) const;
  std::optional<VersionName> FindServedBase(const DiskState& state) const;
  Status Advance(const DiskState& state, uint64_t target);
  Status Update(const DiskState& state);
  Status FollowVersions(const DiskState& state);
  Status ApplyDeltas(Model& model, const DiskState& state, uint64_t target);
  Status LoadFrom(VersionName base, const DiskState& state, uint64_t target);
  void Replace(std::unique_ptr<Model> model);
  void NoteUpdate(std::atomic<uint64_t>& count);
  bool has_sound_model() const { return model_ != nullptr && !is_damaged_; }
  uint64_t number() const { return has_sound_model() ? model_->version()->manifest.version() : 0; }

  FileSystem& files_;
  const Clock& clock_;
  Logger& logger_;
  const Options options_;
  Stats& stats_;
  Leases& leases_;
  const Install install_;

  std::shared_ptr<Model> model_;
  // The previous model, kept so that no request pays for freeing it.
  std::shared_ptr<Model> retired_;
  bool is_damaged_ = false;     // Whether the follower has seen that model_ is.
  bool is_checkpoint_ = false;  // Whether the path is a checkpoint, which never changes.
  DiskState seen_;
  bool pin_was_missing_ = false;  // At the previous poll.
  Status refusal_;
  double retry_seconds_ = 0;
  double retry_time_ = 0;
  double next_look_time_ = 0;
};

}  // namespace psctl
