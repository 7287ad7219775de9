// The folder that publish.to names, to which a run's versions are copied. It may be in an object
// store, so nothing is renamed there: kIncompleteSuffix hides a version until it is whole. Each
// call looks at the folder anew, so any call may be interrupted, and then repeated.
#pragma once

#include "engine/saved_model/versions.h"

namespace psctl {

// For the process that holds the run. Not thread-safe.
class Destination {
 public:
  // `files` must outlive this.
  Destination(FileSystem& files, const std::string& run, std::string folder);

  std::string PathOf(VersionName name) const;

  // Returns the folder's newest version if it is another run's, unless this run may follow it.
  // Fails with kInvalidArgument if the folder is in use for something other than versions.
  Result<std::optional<VersionName>> FindForeignVersion();

  // Records in the run that it may follow the version that FindForeignVersion returns, if any.
  Status AllowReplacing();

  // The highest number among the versions that the run may follow, or 0. Reads only the run.
  Result<uint64_t> LastReplacedNumber();

  struct Progress {
    uint64_t newest = 0;      // The number of the folder's newest version, or 0.
    bool needs_base = false;  // Whether a server could not apply the run's next delta there.
  };

  // Copies the run's versions that are newer than the folder's newest, in order, and calls `copied`
  // after each. It leaves out a version that is damaged, one that a rewind has undone since, and a
  // delta whose parent is not there. Before that, it copies again whatever the folder's newest
  // version needs and has lost. Fails without a change if there is a foreign version, and with
  // kStopped once `cancelled` returns true.
  Result<Progress> CopyNewVersions(const std::function<void(VersionName)>& copied,
                                   const std::function<bool()>& cancelled = nullptr);

  // Removes old versions as Staging::Prune does, and what interrupted calls have left.
  // REQUIRES: CopyNewVersions has just succeeded.
  Status Prune(size_t keep);

 private:
  struct Newest {
    VersionName name;
    uint64_t id = 0;  // 0 if its manifest is missing or damaged.
  };

  Result<std::optional<Newest>> ReadNewest(const std::vector<VersionName>& versions);
  Result<bool> IsOwn(const Newest& newest);
  Result<bool> IsForeign(const std::optional<Newest>& newest);
  Result<bool> HasAllFiles(VersionName name);
  Result<std::vector<VersionName>> FindLost(const Newest& newest,
                                            const std::vector<VersionName>& there);
  std::string ReplacedPath(const Newest& newest) const;
  std::string MarkerPath(VersionName name) const;
  Status Touch(const std::string& path);
  Status Copy(VersionName name, const std::function<bool()>& cancelled);
  Status RemoveMarked(VersionName name);

  FileSystem& files_;
  const std::string exports_;
  const std::string folder_;
};

}  // namespace psctl
