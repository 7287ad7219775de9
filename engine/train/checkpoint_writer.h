#pragma once

#include <atomic>
#include <optional>

#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/scrubber.h"
#include "engine/cluster/environment.h"
#include "engine/store/admin_client.h"

namespace psctl {

// Has the stores write the checkpoints of one generation, each sharing what it can with the one
// before, and commits them. One checkpoint is under way at a time; its steps may run on different
// threads.
class CheckpointWriter {
 public:
  // The references must outlive the writer.
  CheckpointWriter(const Environment& environment, const Job& job, RunDirectory& run,
                   AdminClient& admin)
      : environment_(environment),
        job_(job),
        run_(run),
        admin_(admin),
        scrubber_(environment.files) {}

  // Says that the stores hold just what this checkpoint has.
  void SetParent(Checkpoint parent);

  // Takes the stores' state at this instant. `all_changed` says that there is no point in sharing.
  Status Begin(const proto::Manifest& manifest, bool all_changed);

  // Waits for the stores, and adds their files and the shared ones to `manifest`.
  Status AwaitFiles(proto::Manifest* manifest);
  // Makes the checkpoint visible and durable.
  Status Commit(proto::Manifest manifest);
  // Removes the files of a checkpoint that was begun, after a failure.
  void Abandon() { run_.Abandon(id_); }

  // Verifies that many more bytes of the newest checkpoint's tables, and returns is_damaged().
  // REQUIRES: no checkpoint is under way.
  bool FindDamage(int64_t bytes);
  bool shares_files() const { return parent_ && SharesLayers(parent_->manifest); }

  // Whether a file of the newest checkpoint has turned out to be damaged, which has been logged.
  // The next checkpoint then shares nothing. Thread-safe.
  bool is_damaged() const { return is_damaged_; }

 private:
  Result<SavePlan> Plan(const proto::Manifest& manifest, bool all_changed);
  void NoteDamage(const std::string& damage);

  const Environment& environment_;
  const Job& job_;
  RunDirectory& run_;
  AdminClient& admin_;
  Scrubber scrubber_;
  std::optional<Checkpoint> parent_;
  std::optional<uint64_t> last_pass_;  // Of the newest checkpoint that is not a cut.
  std::optional<bool> has_hard_links_;
  std::atomic<bool> is_damaged_ = false;

  // The checkpoint that is under way.
  CheckpointId id_;
  std::string directory_;
  SavePlan plan_;
  std::string damage_;
};

}  // namespace psctl
