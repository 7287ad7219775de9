#pragma once

#include <string>
#include <vector>

#include "engine/base/hash.h"
#include "engine/checkpoint/stored_files.h"
#include "engine/formats/file_list.h"
#include "engine/graph/graph.h"
#include "engine/input/pass.h"
#include "engine/job/job.h"

namespace psctl {

inline constexpr FileType kManifestFile = {"PSCTLCKP", 2, "checkpoint manifest"};

// A checkpoint whose manifest has been read.
struct Checkpoint {
  static Result<Checkpoint> Open(FileSystem& files, const std::string& directory);

  // Distinguishes this checkpoint from others of the same name.
  uint64_t Fingerprint() const { return Hash(manifest.SerializeAsString()); }

  // The files that the manifest lists.
  std::vector<ListedFile> ListFiles() const;

  // Reads every file that the manifest lists, and verifies its checksums.
  Status Verify(FileSystem& files) const;

  // Returns the job that wrote the checkpoint. If `plugins` is null, no plugins are loaded.
  Result<Job> SavedJob(const PluginLoader* plugins, const Overrides& overrides = {}) const;

  // The graph of one of the nets. REQUIRES: `saved` is from SavedJob, and is not an updater's.
  Result<Graph> SavedGraph(const Job& saved, size_t phase) const;

  // Fails unless `job` gives this checkpoint's rows and weights their meaning. The message names
  // the conflicting setting.
  Status CheckSettings(const Job& job) const;

  // The same for a job that resumes from this checkpoint, whose nets must also have the stored
  // graphs.
  Status CheckFits(const Job& job) const;

  std::string directory;
  proto::Manifest manifest;
};

// A manifest for the job's tables and nets, without counters, position or parts.
proto::Manifest NewManifest(const Job& job, const std::vector<NetShape>& shapes);

// Records `position` in `stored`.
// REQUIRES: `stored` is empty, or has an earlier position in the same `inputs`.
void StorePosition(const DataPosition& position, const std::vector<DataFile>& inputs,
                   proto::StoredPosition* stored);

// Returns where to resume in `inputs`. Fails unless `inputs` begin with the files that were trained
// on, or with the last few of those files.
Result<DataPosition> FindPosition(const proto::StoredPosition& stored,
                                  const std::vector<DataFile>& inputs);

// The periods that psctl rewind has told an online run to skip.
std::vector<Period> SkippedPeriods(const proto::Manifest& manifest);
void StoreSkippedPeriods(const std::vector<Period>& periods, proto::Manifest* manifest);

uint64_t CountKeys(const proto::StoredTable& table);
uint64_t CountBytes(const proto::StoredTable& table);  // In all layers.

}  // namespace psctl
