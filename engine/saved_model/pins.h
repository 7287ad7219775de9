// Pins and leases: files in a folder of versions that protect a version from pruning. A pin is a
// file NAME.pin that holds a version's number, and lasts until someone removes it. A lease is a
// file NUMBER.HOLDER.lease that a prediction server writes, and that expires unless the server
// renews it.
#pragma once

#include <set>

#include "engine/base/clock.h"
#include "engine/saved_model/versions.h"

namespace psctl {

inline constexpr int kLeaseDays = 30;

// The number in a pin file, or none if the file is empty or missing. Other contents are
// kInvalidArgument.
Result<std::optional<uint64_t>> ReadPinFile(FileSystem& files, const std::string& path);

// The numbers of the versions that are pinned or leased in `folder`. It removes the leases that had
// expired when the `newest` version was written. It fails if any of the files cannot be read.
Result<std::set<uint64_t>> FindKeptVersions(FileSystem& files, const std::string& folder,
                                            VersionName newest);

// Calls `remove` on each of `versions`, newest first, except for the newest `keep`, those in
// `kept`, and those that they depend on. `remove` returns false if the version stays after all.
Status RemoveOldVersions(const std::vector<VersionName>& versions, size_t keep,
                         const std::set<uint64_t>& kept,
                         const std::function<Result<bool>(VersionName)>& remove);

// The leases of one prediction server. The files outlast this object, so that the server can
// restart. Not thread-safe.
class Leases {
 public:
  // `holder` identifies this server, and should be the same after a restart. The references must
  // outlive this.
  Leases(FileSystem& files, const Clock& clock, std::string holder);

  // Leases these versions, and releases the holder's other leases. Call it often: it touches the
  // disk only after a change, to renew, or to try again. It fails while a version has neither this
  // holder's lease nor a pin, as on a read-only mount.
  Status Hold(const std::string& folder, const std::set<uint64_t>& numbers);

 private:
  std::string NameOf(uint64_t number) const;
  Status Write(uint64_t number);
  void ReleaseOthers(const std::string& folder, const std::set<uint64_t>& kept);

  FileSystem& files_;
  const Clock& clock_;
  std::string holder_;

  std::string folder_;
  std::set<uint64_t> numbers_;
  Status status_;
  double renewal_time_ = 0;
};

}  // namespace psctl
