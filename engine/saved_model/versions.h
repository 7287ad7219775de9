// The folder of versions that a run publishes: 00000001-base, 00000002-delta and so on. A delta
// applies to the version whose number is one less. A version appears atomically, and never changes.
#pragma once

#include "engine/saved_model/model_format.h"

namespace psctl {

struct VersionName {
  static std::optional<VersionName> Parse(std::string_view name);
  std::string ToString() const;
  const char* kind() const { return delta ? "delta" : "base"; }
  bool operator==(const VersionName&) const = default;

  uint64_t number = 0;
  bool delta = false;
};

// An object store cannot rename a directory. So a version that is being copied or removed has an
// empty file beside it, which is its name with this suffix, and does not count as a version.
inline constexpr std::string_view kIncompleteSuffix = ".incomplete";

// The versions among a folder's sorted names, oldest first.
std::vector<VersionName> VersionsAmong(const std::vector<std::string>& names);

// Lists the versions, oldest first. A missing folder has none.
Result<std::vector<VersionName>> ListVersions(FileSystem& files, const std::string& folder);

// Whether a version's directory may hold a file of this name.
bool IsVersionFile(std::string_view name);

// Opens a version. Also fails if the directory holds a different version from the one in its name.
Result<StoredModel> OpenVersion(FileSystem& files, const std::string& folder, VersionName name);

// Whether the two models' rows and nets have the same meaning, as a delta's and its parent's must.
bool AreAlike(const proto::ModelManifest& a, const proto::ModelManifest& b);

// Fails with kCorruption unless `delta` was made for `parent`.
Status CheckFollows(const StoredModel& delta, const proto::ModelManifest& parent);

// Whether `path` is a model or a folder of versions, and so is read with Chain::Open.
Result<bool> HoldsModels(FileSystem& files, const std::string& path);

// A whole model, and the deltas that lead from it to some version.
struct Chain {
  // `path` is a model, a version, or a folder of versions, in which case the newest is opened.
  static Result<Chain> Open(FileSystem& files, const std::string& path);

  const StoredModel& newest() const { return models.back(); }

  std::vector<StoredModel> models;
};

// Calls `use` on the chain at `path`, for a reader that runs concurrently with a trainer or an
// exporter. The chain's files are opened first, so that pruning or replacing them does no harm. If
// reading fails anyway, and the contents of `path` have changed meanwhile, it retries.
Status WithChain(FileSystem& files, const std::string& path,
                 const std::function<Status(const Chain&)>& use);

// Like ModelTableReader, but with the chain's deltas applied. It keeps only the base's files open.
class ChainReader {
 public:
  // `files` and `chain` must outlive the reader.
  ChainReader(FileSystem& files, const Chain& chain, size_t table);

  Status ReadShard(size_t shard, ShardRows* rows);
  Status Finish();

 private:
  std::vector<ModelTableReader> readers_;
  std::vector<ShardRows> layers_;
};

}  // namespace psctl
