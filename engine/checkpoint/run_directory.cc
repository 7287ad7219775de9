#include "engine/checkpoint/run_directory.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// Marks a directory as a run's, gives the version of its layout, and is the file that is locked.
constexpr std::string_view kMarkerName = "psctl-run";
constexpr std::string_view kMarkerText = "psctl run directory, version 1\n";

constexpr std::string_view kJobName = "resolved-job.toml";
constexpr std::string_view kMetricsName = "metrics.jsonl";
constexpr std::string_view kCheckpointsName = "checkpoints";
constexpr std::string_view kDumpsName = "dumps";
constexpr std::string_view kPrefix = "pass-";
constexpr std::string_view kDamaged = ".damaged";
constexpr std::string_view kRewound = ".rewound";

// The number in "pass-00000012", or in "pass-00000012.tmp".
std::optional<uint64_t> PassesOf(std::string_view name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return ParseUnsigned(name.substr(0, name.find('.')).substr(kPrefix.size()));
}

std::string CheckpointOf(const std::string& run, uint64_t passes) {
  return JoinPath(run, fmt::format("{}/{}{:08}", kCheckpointsName, kPrefix, passes));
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
         PassesOf(parts[1]) && parts[2] == "csv";
}

Status CheckNotForeign(FileSystem& files, const std::string& path) {
  if (IsRunDirectory(files, path)) return {};
  for (const std::string_view name :
       {kJobName, kMetricsName, kCheckpointsName, kManifestName, kModelManifestName}) {
    if (files.Stat(JoinPath(path, name)).exists() && !IsRunDirectory(files, path)) {
      return InvalidArgument("{}: this is not a psctl run, yet it has {}; choose another directory",
                             path, Quote(name));
    }
  }
  return {};
}

Status CheckMarker(FileSystem& files, const std::string& marker) {
  PSCTL_ASSIGN(const std::string text, ReadFile(files, marker, 4096));
  if (text == kMarkerText) return {};
  if (!kMarkerText.starts_with(text)) {
    return Failed("{}: damaged, or from a later psctl: it says {}", marker, Quote(text));
  }
  // In place, because a new file would not be the locked one.
  PSCTL_ASSIGN(auto file, files.OpenOutput(marker, FileSystem::Mode::kReplace));
  PSCTL_TRY(file->Append(kMarkerText));
  PSCTL_TRY(file->Sync());
  return files.SyncDirectory(DirName(marker));
}

}  // namespace

Result<RunDirectory> RunDirectory::Open(FileSystem& files, const std::string& path) {
  PSCTL_TRY(CheckNotForeign(files, path));
  PSCTL_TRY(MakeDirectories(files, path));
  RunDirectory run(files, path);
  const std::string marker = JoinPath(path, kMarkerName);
  auto lock = files.Lock(marker);
  if (lock.status().code() == Status::Code::kUnavailable) {
    return Unavailable("{}: another psctl is already training in this directory", path);
  }
  PSCTL_ASSIGN(run.lock_, std::move(lock));
  PSCTL_TRY(CheckMarker(files, marker));
  PSCTL_TRY(MakeDirectories(files, CheckpointsFolder(path)));
  PSCTL_TRY(MakeDirectories(files, ExportsFolder(path)));
  PSCTL_TRY(run.RemoveAllEndingIn(kUnfinished));
  return run;
}

std::string RunDirectory::metrics_path() const { return JoinPath(path_, kMetricsName); }

std::string RunDirectory::events_path() const { return JoinPath(path_, "tensorboard"); }

std::string RunDirectory::CheckpointPath(uint64_t passes) const {
  return CheckpointOf(path_, passes);
}

std::string DumpPath(const std::string& run, const std::string& kind, uint64_t pass) {
  return JoinPath(run, fmt::format("{}/{}.{}{:08}.csv", kDumpsName, kind, kPrefix, pass));
}

Status RunDirectory::WriteJob(const Job& job) {
  return WriteFileAtomically(*files_, JoinPath(path_, kJobName),
                             "# Written by psctl: the job as it last ran, with every default.\n" +
                                 FormatDocument(job.resolved));
}

Status RunDirectory::RemoveAllEndingIn(std::string_view suffix) {
  const std::string folder = CheckpointsFolder(path_);
  PSCTL_ASSIGN(const std::vector<std::string> names, files_->List(folder));
  for (const std::string& name : names) {
    if (PassesOf(name) && name.ends_with(suffix)) {
      PSCTL_TRY(RemoveMatching(*files_, JoinPath(folder, name), IsCheckpointFile));
    }
  }
  return {};
}

// The rename comes first, so that a crash cannot leave half a checkpoint under a good name.
Status RunDirectory::Discard(const std::string& checkpoint) {
  const std::string doomed = checkpoint + std::string(kUnfinished);
  PSCTL_TRY(files_->Rename(checkpoint, doomed));
  PSCTL_TRY(files_->SyncDirectory(DirName(checkpoint)));
  return RemoveMatching(*files_, doomed, IsCheckpointFile);
}

Status RunDirectory::Clear() {
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(*files_, path_));
  for (const CheckpointName& checkpoint : checkpoints) PSCTL_TRY(Discard(checkpoint.path));
  PSCTL_TRY(RemoveAllEndingIn(kDamaged));
  PSCTL_TRY(RemoveAllEndingIn(kRewound));
  PSCTL_TRY(RemoveMatching(*files_, events_path(), IsEventFile));
  PSCTL_TRY(RemoveMatching(*files_, JoinPath(path_, kDumpsName), IsDumpFile));
  return files_->Stat(metrics_path()).exists() ? files_->Remove(metrics_path()) : Status();
}

Result<std::string> RunDirectory::BeginCheckpoint(uint64_t passes) {
  std::string unfinished = CheckpointPath(passes) + std::string(kUnfinished);
  // A server that was lost may have left parts.
  PSCTL_TRY(RemoveMatching(*files_, unfinished, IsCheckpointFile));
  PSCTL_TRY(files_->MakeDirectory(unfinished));
  return unfinished;
}

Status RunDirectory::Publish(const proto::Manifest& manifest) {
  const std::string path = CheckpointPath(manifest.passes());
  const std::string unfinished = path + std::string(kUnfinished);
  PSCTL_TRY(
      WriteMessageFile(*files_, JoinPath(unfinished, kManifestName), kManifestFile, manifest));
  PSCTL_TRY(files_->SyncDirectory(unfinished));
  PSCTL_TRY(files_->Rename(unfinished, path));
  return files_->SyncDirectory(DirName(path));
}

Status RunDirectory::Commit(proto::Manifest manifest, const WriteParts& write_parts) {
  PSCTL_ASSIGN(const std::string unfinished, BeginCheckpoint(manifest.passes()));
  Status status = write_parts(unfinished, &manifest);
  if (status.ok()) status = Publish(manifest);
  if (!status.ok()) Abandon(manifest.passes());
  return status;
}

void RunDirectory::Abandon(uint64_t passes) {
  const std::string unfinished = CheckpointPath(passes) + std::string(kUnfinished);
  static_cast<void>(RemoveMatching(*files_, unfinished, IsCheckpointFile));
}

Status RunDirectory::Amend(const proto::Manifest& manifest) {
  const std::string path = JoinPath(CheckpointPath(manifest.passes()), kManifestName);
  const std::string unfinished = path + std::string(kUnfinished);
  PSCTL_TRY(WriteMessageFile(*files_, unfinished, kManifestFile, manifest));
  PSCTL_TRY(files_->Rename(unfinished, path));
  return files_->SyncDirectory(DirName(path));
}

Status RunDirectory::Prune(size_t keep, const std::set<uint64_t>& spared) {
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(*files_, path_));
  for (size_t i = 0; i + 1 < checkpoints.size(); ++i) {
    const uint64_t passes = checkpoints[i].passes;
    if (passes == 0 || (i + keep < checkpoints.size() && !spared.contains(passes))) {
      PSCTL_TRY(Discard(checkpoints[i].path));
    }
  }
  return {};
}

Result<std::string> RunDirectory::SetAside(const std::string& checkpoint, Aside why) {
  const std::string_view suffix = why == Aside::kDamaged ? kDamaged : kRewound;
  std::string path = checkpoint + std::string(suffix);
  for (int copy = 2; files_->Stat(path).exists(); ++copy) {
    path = fmt::format("{}.{}{}", checkpoint, copy, suffix);
  }
  PSCTL_TRY(files_->Rename(checkpoint, path));
  PSCTL_TRY(files_->SyncDirectory(DirName(path)));
  return path;
}

bool IsRunDirectory(FileSystem& files, const std::string& path) {
  return files.Stat(JoinPath(path, kMarkerName)).exists();
}

std::string CheckpointsFolder(const std::string& run) { return JoinPath(run, kCheckpointsName); }

std::string ExportsFolder(const std::string& run) { return JoinPath(run, "exports"); }

bool IsAmongCheckpoints(FileSystem& files, const std::string& path) {
  auto parent = files.RealPath(DirName(path));
  return parent.ok() && BaseName(*parent) == kCheckpointsName &&
         IsRunDirectory(files, DirName(*parent));
}

Status NotA(FileSystem& files, const std::string& path, std::string_view wanted) {
  if (!files.Stat(path).exists()) return NotFound("{}: no such directory", path);
  if (IsExportsFolder(files, path)) return NotFound("{}: this run has published nothing yet", path);
  const bool portable = files.Stat(JoinPath(path, kDescriptionName)).exists();
  return NotFound("{}: this is {}not {}", path, portable ? "an ONNX or text export, and " : "",
                  wanted);
}

bool IsExportsFolder(FileSystem& files, const std::string& path) {
  auto real = files.RealPath(path);
  return real.ok() && *real == ExportsFolder(DirName(*real)) &&
         IsRunDirectory(files, DirName(*real));
}

Result<std::vector<CheckpointName>> ListCheckpoints(FileSystem& files, const std::string& run) {
  const std::string folder = CheckpointsFolder(run);
  std::vector<CheckpointName> checkpoints;
  if (!files.Stat(folder).exists()) return checkpoints;
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(folder));
  for (const std::string& name : names) {
    if (PassesOf(name) && name.find('.') == std::string::npos) {
      checkpoints.push_back({*PassesOf(name), JoinPath(folder, name)});
    }
  }
  std::sort(checkpoints.begin(), checkpoints.end(),
            [](const CheckpointName& a, const CheckpointName& b) { return a.passes < b.passes; });
  return checkpoints;
}

Status WithCheckpoint(FileSystem& files, const std::string& path, Pick pick,
                      const std::function<Status(const Checkpoint&)>& use) {
  constexpr int kMaxTries = 20;
  const auto open_and_use = [&](const std::string& directory) -> Status {
    PSCTL_ASSIGN(const Checkpoint checkpoint, Checkpoint::Open(files, directory));
    return use(checkpoint);
  };
  if (!IsRunDirectory(files, path)) {
    if (!files.Stat(path).exists() ||
        (!files.Stat(JoinPath(path, kManifestName)).exists() && !PassesOf(BaseName(path)))) {
      return NotA(files, path, "a psctl run or checkpoint");
    }
    return open_and_use(path);
  }
  for (int tries = 1;; ++tries) {
    PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, path));
    if (checkpoints.empty()) return NotFound("{}: this run has no checkpoint yet", path);
    std::string chosen = checkpoints.back().path;
    if (pick == Pick::kBest) {
      auto newest = Checkpoint::Open(files, chosen);
      const uint64_t best = newest.ok() ? newest->manifest.early_stopping().best_pass() : 0;
      if (best > 0) chosen = CheckpointOf(path, best);
    }
    Status status = open_and_use(chosen);
    if (!status.ok() && tries < kMaxTries && !files.Stat(chosen).exists()) continue;
    if (status.code() != Status::Code::kCorruption || checkpoints.size() < 2 ||
        chosen != checkpoints.back().path) {
      return status;
    }
    return Corruption("{}; the checkpoint before it is {}", status.message(),
                      checkpoints.rbegin()[1].path);
  }
}

}  // namespace psctl
