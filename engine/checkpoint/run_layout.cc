#include "engine/checkpoint/run_layout.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr std::string_view kExportsName = "exports";
constexpr std::string_view kPrefix = "pass-";
constexpr std::string_view kStepInfix = "-step-";

Result<bool> IsFolderOfRun(FileSystem& files, const std::string& path, std::string_view name) {
  PSCTL_ASSIGN(const std::string real, RealPathIfPresent(files, path));
  if (BaseName(real) != name) return false;
  return IsRunDirectory(files, DirName(real));
}

}  // namespace

std::optional<CheckpointId> CheckpointId::Parse(std::string_view name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const std::string_view numbers = name.substr(0, name.find('.')).substr(kPrefix.size());
  const size_t infix = numbers.find(kStepInfix);
  const std::optional<uint64_t> passes = ParseUnsigned(numbers.substr(0, infix));
  if (!passes) return std::nullopt;
  if (infix == kNowhere) return CheckpointId{*passes};
  const std::optional<uint64_t> steps = ParseUnsigned(numbers.substr(infix + kStepInfix.size()));
  return steps > 0U ? std::optional(CheckpointId{*passes, *steps}) : std::nullopt;
}

bool IsCheckpointName(std::string_view name) {
  return CheckpointId::Parse(name) &&
         (name.find('.') == kNowhere || name.ends_with(kDamagedSuffix) ||
          name.ends_with(kRewoundSuffix));
}

std::string CheckpointOf(const std::string& run, CheckpointId id) {
  const std::string step = id.is_cut() ? fmt::format("{}{:08}", kStepInfix, id.steps) : "";
  return JoinPath(run, fmt::format("{}/{}{:08}{}", kCheckpointsName, kPrefix, id.passes, step));
}

bool IsCheckpointFile(std::string_view name) {
  return name.starts_with(kManifestName) || IsPartFileName(name);
}

bool IsEventFile(std::string_view name) {
  return name.starts_with(kEventFilePrefix) && name.ends_with(kEventFileSuffix);
}

bool IsDumpFile(std::string_view name) {
  if (name.ends_with(kUnfinished)) name.remove_suffix(kUnfinished.size());
  const std::vector<std::string_view> parts = Split(name, '.');
  return parts.size() == 3 && (parts[0] == "eval" || parts[0].starts_with("train-")) &&
         CheckpointId::Parse(parts[1]) && parts[2] == "csv";
}

std::string DumpPath(const std::string& run, const std::string& kind, uint64_t pass) {
  return JoinPath(run, fmt::format("{}/{}.{}{:08}.csv", kDumpsName, kind, kPrefix, pass));
}

Result<bool> IsRunDirectory(FileSystem& files, const std::string& path) {
  return Exists(files, JoinPath(path, kRunMarkerName));
}

std::string CheckpointsFolder(const std::string& run) { return JoinPath(run, kCheckpointsName); }

std::string ExportsFolder(const std::string& run) { return JoinPath(run, kExportsName); }

Result<bool> IsAmongCheckpoints(FileSystem& files, const std::string& path) {
  return IsFolderOfRun(files, DirName(path), kCheckpointsName);
}

Result<bool> IsExportsFolder(FileSystem& files, const std::string& path) {
  return IsFolderOfRun(files, path, kExportsName);
}

Status NotA(FileSystem& files, const std::string& path, std::string_view wanted) {
  PSCTL_ASSIGN(const bool present, Exists(files, path));
  if (!present) return NotFound("{}: no such directory", path);
  PSCTL_ASSIGN(const bool exports, IsExportsFolder(files, path));
  if (exports) return NotFound("{}: this run has published nothing yet", path);
  PSCTL_ASSIGN(const bool portable, Exists(files, JoinPath(path, kDescriptionName)));
  return NotFound("{}: this is {}not {}", path, portable ? "an ONNX or text export, and " : "",
                  wanted);
}

Result<std::vector<CheckpointName>> ListCheckpoints(FileSystem& files, const std::string& run) {
  const std::string folder = CheckpointsFolder(run);
  std::vector<CheckpointName> checkpoints;
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, folder));
  for (const std::string& name : names) {
    if (CheckpointId::Parse(name) && name.find('.') == std::string::npos) {
      checkpoints.push_back({*CheckpointId::Parse(name), JoinPath(folder, name)});
    }
  }
  std::sort(checkpoints.begin(), checkpoints.end(),
            [](const CheckpointName& a, const CheckpointName& b) { return a.id < b.id; });
  return checkpoints;
}

Status WithCheckpoint(FileSystem& files, const std::string& path, Pick pick,
                      const std::function<Status(const Checkpoint&)>& use) {
  constexpr int kMaxTries = 20;
  const auto open_and_use = [&](const std::string& directory) -> Status {
    PSCTL_ASSIGN(const Checkpoint checkpoint, Checkpoint::Open(files, directory));
    return use(checkpoint);
  };
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  if (!is_run) {
    PSCTL_ASSIGN(const bool present, Exists(files, path));
    PSCTL_ASSIGN(const bool has_manifest, Exists(files, JoinPath(path, kManifestName)));
    if (!present || (!has_manifest && !CheckpointId::Parse(BaseName(path)))) {
      return NotA(files, path, "a psctl run or checkpoint");
    }
    return open_and_use(path);
  }
  for (int tries = 1;; ++tries) {
    PSCTL_ASSIGN(auto checkpoints, ListCheckpoints(files, path));
    if (pick == Pick::kBest) {
      std::erase_if(checkpoints, [](const CheckpointName& each) { return each.id.is_cut(); });
    }
    if (checkpoints.empty()) return NotFound("{}: this run has no checkpoint yet", path);
    std::string chosen = checkpoints.back().path;
    if (pick == Pick::kBest) {
      auto newest = Checkpoint::Open(files, chosen);
      if (newest.status().code() != Status::Code::kCorruption) PSCTL_TRY(newest.status());
      const uint64_t best = newest.ok() ? newest->manifest.early_stopping().best_pass() : 0;
      if (best > 0) chosen = CheckpointOf(path, {best});
    }
    Status status = open_and_use(chosen);
    if (status.ok()) return status;
    PSCTL_ASSIGN(const bool still_there, Exists(files, chosen));
    if (!still_there && tries < kMaxTries) continue;
    if (status.code() != Status::Code::kCorruption || checkpoints.size() < 2 ||
        chosen != checkpoints.back().path) {
      return status;
    }
    return Corruption("{}; the checkpoint before it is {}", status.message(),
                      checkpoints.rbegin()[1].path);
  }
}

}  // namespace psctl
