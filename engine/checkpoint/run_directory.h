#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace psctl {

// The directory of a run, held by the one process that trains in it. It changes and removes only
// what psctl wrote there.
class RunDirectory {
 public:
  // Creates the directory if needed. Fails if another run holds it, or if it is not a run's and
  // has files that a run would overwrite. `files` must outlive the result.
  static Result<RunDirectory> Open(FileSystem& files, const std::string& path);

  const std::string& path() const { return path_; }
  std::string metrics_path() const;

  Status WriteJob(const Job& job);

  // Removes all checkpoints and metrics.
  Status Clear();

  // Has `write_parts` fill a fresh directory and complete the manifest, then publishes it
  // atomically and durably. Returns its path. A failure leaves the earlier checkpoints as they
  // were.
  using WriteParts = std::function<Status(const std::string& directory, proto::Manifest* manifest)>;
  Result<std::string> Commit(proto::Manifest manifest, const WriteParts& write_parts);

  // Removes all but the newest `keep` checkpoints, and the untrained one once there is another.
  Status Prune(size_t keep);

  // Renames a damaged checkpoint, so that it is kept but never chosen. Returns its new path.
  Result<std::string> SetAside(const std::string& checkpoint);

 private:
  RunDirectory(FileSystem& files, std::string path) : files_(&files), path_(std::move(path)) {}

  Status Discard(const std::string& checkpoint);
  Status RemoveParts(const std::string& directory);
  Status RemoveAllEndingIn(std::string_view suffix);

  FileSystem* files_;
  std::string path_;
  std::unique_ptr<FileLock> lock_;
};

// The functions below only read, so they work beside a run that is training.

bool IsRunDirectory(FileSystem& files, const std::string& path);

// Whether `path` would lie directly in a run's folder of checkpoints.
bool IsAmongCheckpoints(FileSystem& files, const std::string& path);

std::string MetricsPath(const std::string& run);

struct CheckpointName {
  uint64_t passes;
  std::string path;
};

// A run's published checkpoints, oldest first.
Result<std::vector<CheckpointName>> ListCheckpoints(FileSystem& files, const std::string& run);

// Calls `use` on the checkpoint at `path`, or on the newest of the run at `path`. If a run that is
// training removes that one meanwhile, calls it again on the newest.
Status WithCheckpoint(FileSystem& files, const std::string& path,
                      const std::function<Status(const Checkpoint&)>& use);

}  // namespace psctl
