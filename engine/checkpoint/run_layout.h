// The layout of a run directory. These functions only read, so they are safe while the run trains.
#pragma once

#include <compare>
#include <functional>
#include <string>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace psctl {

// The marker file identifies a run directory, gives its layout version, and serves as its lock.
inline constexpr std::string_view kRunMarkerName = "psctl-run";
inline constexpr std::string_view kRunMarkerText = "psctl run directory, version 1\n";

inline constexpr std::string_view kResolvedJobName = "resolved-job.toml";
inline constexpr std::string_view kMetricsName = "metrics.jsonl";
inline constexpr std::string_view kCheckpointsName = "checkpoints";
inline constexpr std::string_view kEventsName = "tensorboard";
inline constexpr std::string_view kDumpsName = "dumps";

// The prefix of all TensorBoard event files, and the suffix of those that psctl writes.
inline constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";
inline constexpr std::string_view kEventFileSuffix = ".psctl";

// Where in training a checkpoint is. Its name is "pass-00000012", or for a cut inside the next
// pass, "pass-00000012-step-00000345".
struct CheckpointId {
  static CheckpointId Of(const proto::Manifest& manifest) {
    return {manifest.passes(), manifest.cut().steps()};
  }
  // The name may have a suffix such as ".damaged".
  static std::optional<CheckpointId> Parse(std::string_view name);

  bool is_cut() const { return steps > 0; }
  bool is_trained() const { return passes > 0 || steps > 0; }
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the generated comparison.
  auto operator<=>(const CheckpointId&) const = default;

  uint64_t passes = 0;
  uint64_t steps = 0;
};

// The suffixes of checkpoints that are kept but never loaded.
inline constexpr std::string_view kDamagedSuffix = ".damaged";
inline constexpr std::string_view kRewoundSuffix = ".rewound";

// Whether `name` names a finished checkpoint, with or without one of those suffixes.
bool IsCheckpointName(std::string_view name);

// Whether psctl could have written a file with this name in a checkpoint, in the folder of event
// files, or in the folder of dumps.
bool IsCheckpointFile(std::string_view name);
bool IsEventFile(std::string_view name);
bool IsDumpFile(std::string_view name);

std::string CheckpointOf(const std::string& run, CheckpointId id);

Result<bool> IsRunDirectory(FileSystem& files, const std::string& path);

// `kind` is "eval", or "train-" and a phase.
std::string DumpPath(const std::string& run, const std::string& kind, uint64_t pass);

// Where a run keeps its checkpoints, and the versions that it publishes.
std::string CheckpointsFolder(const std::string& run);
std::string ExportsFolder(const std::string& run);

// Whether `path` is, or would be, directly inside a run's folder of checkpoints.
Result<bool> IsAmongCheckpoints(FileSystem& files, const std::string& path);

// Returns a kNotFound that says what `path` is instead of `wanted`.
Status NotA(FileSystem& files, const std::string& path, std::string_view wanted);

// Whether `path` is a run's folder of versions.
Result<bool> IsExportsFolder(FileSystem& files, const std::string& path);

struct CheckpointName {
  CheckpointId id;
  std::string path;
};

// Lists a run's finished checkpoints, oldest first.
Result<std::vector<CheckpointName>> ListCheckpoints(FileSystem& files, const std::string& run);

// Which checkpoint to use when a path names a whole run.
enum class Pick {
  kNewest,
  kBest,  // The one that early stopping chose, or else that of the newest whole pass.
};

// Calls `use` on the checkpoint at `path` or, if `path` is a run, on the one that `pick` selects.
// If training removes that checkpoint meanwhile, selects one again and retries.
Status WithCheckpoint(FileSystem& files, const std::string& path, Pick pick,
                      const std::function<Status(const Checkpoint&)>& use);

}  // namespace psctl
