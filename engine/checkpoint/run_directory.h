#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "engine/checkpoint/run_layout.h"

namespace psctl {

// The directory of a run, locked by the one process that trains in it. This class changes and
// removes only files that psctl wrote, and deletes trained state only as Prune is told to. Not
// thread-safe, except for CheckHeld.
class RunDirectory {
 public:
  // Creates the directory if needed. Fails if another process holds it, or if it is not a run
  // directory and has files that a run would overwrite. `files` must outlive the result.
  static Result<RunDirectory> Open(FileSystem& files, const std::string& path);

  const std::string& path() const { return path_; }
  std::string metrics_path() const;
  std::string events_path() const;  // A directory.
  std::string CheckpointPath(CheckpointId id) const;

  // Fails with kFailed if the directory has been removed or replaced since it was opened, because
  // the path may then belong to another run. Every method that changes something checks this first.
  Status CheckHeld() const;

  Status WriteJob(const Job& job);

  // Clears the run's checkpoints and reports. If anything had been trained, they are kept as an
  // earlier attempt, whose path is returned. Published versions stay, since prediction servers may
  // be using them.
  Result<std::optional<std::string>> StartOver();

  // Restores an earlier attempt. The current state is first set aside, as by StartOver.
  Result<std::optional<std::string>> BringBack(uint64_t attempt);

  // Calls `write_parts` to fill a new directory and complete the manifest, then commits the
  // checkpoint atomically and durably. A failure leaves the earlier checkpoints unchanged.
  using WriteParts = std::function<Status(const std::string& directory, proto::Manifest* manifest)>;
  Status Commit(proto::Manifest manifest, const WriteParts& write_parts);

  // The first half of Commit, for callers that write the parts between two calls. Returns the
  // directory for the parts. Its name is never reused, so a server that was paused and replaced
  // cannot write into a later attempt at the same checkpoint.
  Result<std::string> BeginCheckpoint(CheckpointId id);
  // The second half of Commit: writes the manifest, and moves the checkpoint into place. One that
  // is there already is taken to be damaged, and is set aside.
  Status FinishCheckpoint(const proto::Manifest& manifest);

  // Removes a checkpoint that was begun but not finished, which frees its disk space.
  void Abandon(CheckpointId id);

  // Atomically replaces the manifest of an existing checkpoint.
  Status Amend(const proto::Manifest& manifest);

  // Retires all checkpoints except the newest `keep` and those of the `spared` passes. The
  // untrained checkpoint is retired as soon as a pass has one, unless it is spared. A cut does not
  // count, and is retired as soon as there is a newer checkpoint. RemoveLeftovers then deletes the
  // files.
  Status Prune(size_t keep, const std::set<uint64_t>& spared = {});

  // Deletes the files of checkpoints that were retired or never finished. On NFS and FUSE, that
  // fails while a reader has a file open. A failure is harmless, and the next call tries again.
  Status RemoveLeftovers();

  // Renames a checkpoint so that it is kept but never loaded. Returns its new path.
  enum class Aside { kDamaged, kRewound };
  Result<std::string> SetAside(const std::string& checkpoint, Aside why);

 private:
  RunDirectory(FileSystem& files, std::string path) : files_(&files), path_(std::move(path)) {}

  Status Retire(const std::string& checkpoint);
  Result<bool> HasTrainedState() const;

  FileSystem* files_;
  std::string path_;
  std::unique_ptr<LockedFile> lock_;
  std::map<CheckpointId, std::string> begun_;  // The directories of unfinished checkpoints.
};

}  // namespace psctl
