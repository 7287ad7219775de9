// How the process that holds a run changes its folder of versions. A version is written under a
// name that readers ignore, a checkpoint records it, and only then is it renamed.
#pragma once

#include <map>
#include <set>

#include "engine/saved_model/versions.h"

namespace psctl {

// What a checkpoint says of the version that was staged for it.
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

  // Makes a version whose files have been written visible. REQUIRES: this object began it.
  Status Release(VersionName name);

  // Releases the staged version that has this number and id, if there is one, and removes all
  // others. What cannot be removed is left to a later Prune.
  Result<std::optional<VersionName>> Settle(uint64_t number, uint64_t id);

  // Removes all but the newest `keep` versions, those that are pinned, and those that they need.
  // What cannot be removed, as while a reader on NFS has a file open, is left to the next call. It
  // fails only if the folder cannot be listed or synced. REQUIRES: keep > 0
  Status Prune(size_t keep);

  // Why the last Prune left something to the next, if it did. For the log.
  const Status& postponed() const { return postponed_; }

 private:
  Status MoveIntoPlace(const std::string& staged, VersionName name);
  Result<bool> IsRecorded(const std::string& staged, VersionName name, uint64_t id);
  Result<std::set<uint64_t>> FindPinned(VersionName newest);
  void RemoveStaged(const std::string& staged);

  FileSystem& files_;
  const std::string folder_;
  std::map<std::string, std::string> begun_;  // From a version's name to its staged path.
  Status postponed_;
};

}  // namespace psctl
