#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "engine/checkpoint/run_layout.h"

namespace psctl {

// The directory of a run, held by the one process that trains in it. It changes and removes only
// what psctl wrote there, and of trained state it removes only what Prune is told to. For one
// thread at a time, but for CheckHeld.
class RunDirectory {
 public:
  // Creates the directory if needed. Fails if another run holds it, or if it is not a run's and
  // has files that a run would overwrite. `files` must outlive the result.
  static Result<RunDirectory> Open(FileSystem& files, const std::string& path);

  const std::string& path() const { return path_; }
  std::string metrics_path() const;
  std::string events_path() const;  // A directory.
  std::string CheckpointPath(uint64_t passes) const;

  // Fails, as kFailed, if the directory has been removed or replaced since it was opened. The path
  // may then be another run's. Every method that changes something checks this first.
  Status CheckHeld() const;

  Status WriteJob(const Job& job);

  // Makes the run one that has no checkpoints or reports. If anything had been trained, they become
  // an earlier attempt, whose path is returned. Versions stay, since servers may use them.
  Result<std::optional<std::string>> StartOver();

  // Makes an earlier attempt the run's own again, in exchange as by StartOver.
  Result<std::optional<std::string>> BringBack(uint64_t attempt);

  // Has `write_parts` fill a fresh directory and complete the manifest, then publishes it
  // atomically and durably. A failure leaves the earlier checkpoints as they were.
  using WriteParts = std::function<Status(const std::string& directory, proto::Manifest* manifest)>;
  Status Commit(proto::Manifest manifest, const WriteParts& write_parts);

  // The two halves of Commit, for parts that are written in the meantime. The first returns the
  // directory for them. Its name is never used again, so a server that was paused and replaced
  // cannot write into a later try at the same checkpoint.
  Result<std::string> BeginCheckpoint(uint64_t passes);
  Status FinishCheckpoint(const proto::Manifest& manifest);

  // Removes what was begun and not published, which gives a full disk its room back.
  void Abandon(uint64_t passes);

  // Atomically replaces the manifest of a checkpoint that is there.
  Status Amend(const proto::Manifest& manifest);

  // Retires all but the newest `keep` checkpoints and those of the `spared` passes, and the
  // untrained one once there is another, unless it is spared. RemoveLeftovers frees their room.
  Status Prune(size_t keep, const std::set<uint64_t>& spared = {});

  // Removes the files of checkpoints that were retired or never finished. On NFS and FUSE that
  // fails while a reader has one open. A failure harms nothing, and the next call tries again.
  Status RemoveLeftovers();

  // Renames a checkpoint, so that it is kept but never chosen. Returns its new path.
  enum class Aside { kDamaged, kRewound };
  Result<std::string> SetAside(const std::string& checkpoint, Aside why);

 private:
  RunDirectory(FileSystem& files, std::string path) : files_(&files), path_(std::move(path)) {}

  Status Retire(const std::string& checkpoint);
  Result<bool> HasTrainedState() const;

  FileSystem* files_;
  std::string path_;
  std::unique_ptr<LockedFile> lock_;
  std::map<uint64_t, std::string> begun_;  // The directories of checkpoints under way, by passes.
};

}  // namespace psctl
