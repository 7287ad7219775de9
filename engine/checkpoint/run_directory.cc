#include "engine/checkpoint/run_directory.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/attempts.h"

namespace psctl {
namespace {

Status CheckNotForeign(FileSystem& files, const std::string& path) {
  // Check for the marker last, because another process may be creating the run right now.
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, path));
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  for (const std::string_view name :
       {kResolvedJobName, kMetricsName, kCheckpointsName, kManifestName, kModelManifestName}) {
    if (is_run || !std::binary_search(names.begin(), names.end(), name)) continue;
    return InvalidArgument("{}: this is not a psctl run, yet it has {}; choose another directory",
                           path, Quote(name));
  }
  return {};
}

Status CheckMarker(FileSystem& files, const std::string& path, LockedFile& marker) {
  std::string text(4096, '\0');
  PSCTL_ASSIGN(const size_t read, marker.Read(text.data(), text.size()));
  text.resize(read);
  if (text == kRunMarkerText) return {};
  if (!kRunMarkerText.starts_with(text)) {
    return Failed("{}: damaged, or from a later psctl: it says {}", path, Quote(text));
  }
  PSCTL_TRY(marker.Append(kRunMarkerText.substr(text.size())));
  PSCTL_TRY(marker.Sync());
  return files.SyncDirectory(DirName(path));
}

}  // namespace

Result<RunDirectory> RunDirectory::Open(FileSystem& files, const std::string& path) {
  if (IsUrl(path)) {
    return InvalidArgument(
        "{}: a run must be on a mounted file system; publish.to and export-model take a URL", path);
  }
  PSCTL_TRY(CheckNotForeign(files, path));
  PSCTL_TRY(MakeDirectories(files, path));
  RunDirectory run(files, path);
  const std::string marker = JoinPath(path, kRunMarkerName);
  auto lock = files.Lock(marker);
  if (lock.status().code() == Status::Code::kUnavailable) {
    return Unavailable("{}: another psctl is already training in this directory", path);
  }
  PSCTL_ASSIGN(run.lock_, std::move(lock));
  PSCTL_TRY(CheckMarker(files, marker, *run.lock_));
  PSCTL_TRY(MakeDirectories(files, CheckpointsFolder(path)));
  PSCTL_TRY(MakeDirectories(files, ExportsFolder(path)));
  PSCTL_TRY(RecoverAttempts(files, path));
  static_cast<void>(run.RemoveLeftovers());
  return run;
}

std::string RunDirectory::metrics_path() const { return JoinPath(path_, kMetricsName); }

std::string RunDirectory::events_path() const { return JoinPath(path_, kEventsName); }

std::string RunDirectory::CheckpointPath(CheckpointId id) const { return CheckpointOf(path_, id); }

Status RunDirectory::CheckHeld() const {
  PSCTL_ASSIGN(const bool held, lock_->IsAtItsPath());
  if (held) return {};
  return Failed("{}: this run directory was removed or replaced while psctl was using it", path_);
}

Status RunDirectory::WriteJob(const Job& job) {
  PSCTL_TRY(CheckHeld());
  return WriteFileAtomically(*files_, JoinPath(path_, kResolvedJobName),
                             "# Written by psctl: the job as it last ran, with every default.\n" +
                                 FormatDocument(job.resolved));
}

Status RunDirectory::RemoveLeftovers() {
  PSCTL_TRY(CheckHeld());
  const std::string folder = CheckpointsFolder(path_);
  PSCTL_ASSIGN(const std::vector<std::string> names, files_->List(folder));
  Status first_failure;
  for (const std::string& name : names) {
    const std::optional<CheckpointId> id = CheckpointId::Parse(name);
    if (!id || !name.ends_with(kUnfinished)) continue;
    const std::string path = JoinPath(folder, name);
    const auto begun = begun_.find(*id);
    if (begun != begun_.end() && begun->second == path) continue;
    const Status removed = RemoveMatching(*files_, path, IsCheckpointFile);
    if (first_failure.ok()) first_failure = removed;
  }
  return first_failure;
}

// Renames before deleting, so that a crash cannot leave a partial checkpoint under a valid name.
Status RunDirectory::Retire(const std::string& checkpoint) {
  PSCTL_TRY(CheckHeld());
  return RenameDurably(*files_, checkpoint, UniqueUnfinishedPath(checkpoint));
}

// If no checkpoint is trained, any metrics are from passes that were never saved, and
// do not count. If no checkpoint exists, the metrics are all that remains of a run, and do count.
Result<bool> RunDirectory::HasTrainedState() const {
  PSCTL_ASSIGN(const std::vector<std::string> names, files_->List(CheckpointsFolder(path_)));
  bool has_untrained = false;
  for (const std::string& name : names) {
    if (!IsCheckpointName(name)) continue;
    const CheckpointId id = CheckpointId::Parse(name).value_or(CheckpointId());
    // A cut that has been renamed is safe where it is.
    if (id.passes > 0 || (id.is_cut() && name.find('.') == kNowhere)) return true;
    has_untrained = true;
  }
  PSCTL_ASSIGN(const FileInfo metrics, files_->Stat(metrics_path()));
  return !has_untrained && metrics.bytes > 0;
}

Result<std::optional<std::string>> RunDirectory::StartOver() {
  PSCTL_TRY(CheckHeld());
  PSCTL_ASSIGN(const bool trained, HasTrainedState());
  std::optional<std::string> attempt;
  if (trained) {
    PSCTL_ASSIGN(attempt, SetAttemptAside(*files_, path_));
  }
  PSCTL_TRY(RemoveMatching(*files_, events_path(), IsEventFile));
  PSCTL_TRY(RemoveMatching(*files_, JoinPath(path_, kDumpsName), IsDumpFile));
  PSCTL_ASSIGN(const bool has_metrics, Exists(*files_, metrics_path()));
  if (has_metrics) {
    PSCTL_TRY(files_->Remove(metrics_path()));
    PSCTL_TRY(files_->SyncDirectory(path_));
  }
  PSCTL_ASSIGN(const auto untrained, ListCheckpoints(*files_, path_));
  for (const CheckpointName& checkpoint : untrained) PSCTL_TRY(Retire(checkpoint.path));
  return attempt;
}

Result<std::optional<std::string>> RunDirectory::BringBack(uint64_t attempt) {
  PSCTL_TRY(CheckAttempt(*files_, path_, attempt));
  PSCTL_ASSIGN(std::optional<std::string> set_aside, StartOver());
  PSCTL_TRY(RestoreAttempt(*files_, path_, attempt));
  return set_aside;
}

Result<std::string> RunDirectory::BeginCheckpoint(CheckpointId id) {
  PSCTL_TRY(CheckHeld());
  std::string unfinished = UniqueUnfinishedPath(CheckpointPath(id));
  PSCTL_TRY(files_->MakeDirectory(unfinished));
  begun_[id] = unfinished;
  return unfinished;
}

Status RunDirectory::FinishCheckpoint(const proto::Manifest& manifest) {
  const std::string path = CheckpointPath(CheckpointId::Of(manifest));
  const auto begun = begun_.extract(CheckpointId::Of(manifest));
  if (begun.empty()) return Failed("{}: this checkpoint was not begun here", path);
  const std::string& unfinished = begun.mapped();
  PSCTL_TRY(CheckHeld());
  PSCTL_TRY(
      WriteMessageFile(*files_, JoinPath(unfinished, kManifestName), kManifestFile, manifest));
  PSCTL_ASSIGN(const bool taken, Exists(*files_, path));
  if (taken) PSCTL_TRY(SetAside(path, Aside::kDamaged).status());
  return CommitDirectory(*files_, unfinished, path);
}

Status RunDirectory::Commit(proto::Manifest manifest, const WriteParts& write_parts) {
  PSCTL_ASSIGN(const std::string unfinished, BeginCheckpoint(CheckpointId::Of(manifest)));
  Status status = write_parts(unfinished, &manifest);
  if (status.ok()) status = FinishCheckpoint(manifest);
  if (status.ok()) return status;
  Abandon(CheckpointId::Of(manifest));
  PSCTL_TRY(CheckHeld());  // A removed directory would explain the failure better.
  return status;
}

void RunDirectory::Abandon(CheckpointId id) {
  begun_.erase(id);
  static_cast<void>(RemoveLeftovers());
}

Status RunDirectory::Amend(const proto::Manifest& manifest) {
  PSCTL_TRY(CheckHeld());
  const std::string path = JoinPath(CheckpointPath(CheckpointId::Of(manifest)), kManifestName);
  PSCTL_TRY(WriteMessageFile(*files_, UnfinishedPath(path), kManifestFile, manifest));
  return CommitFile(*files_, path);
}

Status RunDirectory::Prune(size_t keep, const std::set<uint64_t>& spared) {
  PSCTL_ASSIGN(auto checkpoints, ListCheckpoints(*files_, path_));
  for (size_t i = 0; i + 1 < checkpoints.size(); ++i) {
    if (checkpoints[i].id.is_cut()) PSCTL_TRY(Retire(checkpoints[i].path));
  }
  std::erase_if(checkpoints, [](const CheckpointName& each) { return each.id.is_cut(); });
  for (size_t i = 0; i + 1 < checkpoints.size(); ++i) {
    const uint64_t passes = checkpoints[i].id.passes;
    if (spared.contains(passes)) continue;
    if (passes == 0 || i + keep < checkpoints.size()) PSCTL_TRY(Retire(checkpoints[i].path));
  }
  return {};
}

Result<std::string> RunDirectory::SetAside(const std::string& checkpoint, Aside why) {
  PSCTL_TRY(CheckHeld());
  const std::string_view suffix = why == Aside::kDamaged ? kDamagedSuffix : kRewoundSuffix;
  std::string path = checkpoint + std::string(suffix);
  for (int copy = 2;; ++copy) {
    PSCTL_ASSIGN(const bool taken, Exists(*files_, path));
    if (!taken) break;
    path = fmt::format("{}.{}{}", checkpoint, copy, suffix);
  }
  PSCTL_TRY(RenameDurably(*files_, checkpoint, path));
  return path;
}

}  // namespace psctl
