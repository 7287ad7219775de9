// Changes a run's folder of versions, for the process that holds the run. A version is first
// written under a name that readers ignore. It is renamed only after a checkpoint has recorded it.
#pragma once

#include <map>

#include "engine/saved_model/versions.h"

namespace psctl {

// Returns the record that a checkpoint keeps of the version staged for it.
proto::Publishing RecordOf(const proto::ModelManifest& version);

class Staging {
 public:
  // `files` must outlive this.
  Staging(FileSystem& files, const std::string& run);

  const std::string& folder() const { return folder_; }
  std::string PathOf(VersionName name) const;

  // Makes an empty directory for a version, and returns its path. No path is used twice, so a
  // server that was paused during an earlier attempt cannot write into this one.
  Result<std::string> Begin(VersionName name);

  // Makes a fully written version visible to readers. REQUIRES: this object began it.
  Status Release(VersionName name);

  // Releases the staged version with this number and id, if there is one, and removes all other
  // staged versions. Files that cannot be removed are left to a later Prune.
  Result<std::optional<VersionName>> Settle(uint64_t number, uint64_t id);

  // Removes all versions except the newest `keep`, those from the number `keep_from` on, the pinned
  // ones, and those that they depend on. Files that cannot be removed, as when a reader on NFS has
  // one open, are left to the next call. Fails only if the folder cannot be listed or synced.
  // REQUIRES: keep > 0
  Status Prune(size_t keep, uint64_t keep_from = UINT64_MAX);

  // Why the last Prune could not remove something, or OK. For the log.
  const Status& postponed() const { return postponed_; }

 private:
  Status MoveIntoPlace(const std::string& staged, VersionName name);
  Result<bool> IsRecorded(const std::string& staged, VersionName name, uint64_t id);
  void RemoveStaged(const std::string& staged);

  FileSystem& files_;
  const std::string folder_;
  std::map<std::string, std::string> begun_;  // From a version's name to its staged path.
  Status postponed_;
};

}  // namespace psctl
