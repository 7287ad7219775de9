#include "engine/saved_model/staging.h"

#include "engine/base/path.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/saved_model/pins.h"

namespace psctl {
namespace {

// Parses the version in a staged name, such as "00000012-base.RANDOM.tmp". The random part may be
// missing.
std::optional<VersionName> ParseStagedName(std::string_view name) {
  if (!name.ends_with(kUnfinished)) return std::nullopt;
  return VersionName::Parse(name.substr(0, name.find('.')));
}

}  // namespace

proto::Publishing RecordOf(const proto::ModelManifest& version) {
  proto::Publishing record;
  record.set_version(version.version());
  record.set_id(ModelId(version));
  record.set_passes(version.passes());
  record.set_examples(version.examples());
  return record;
}

Staging::Staging(FileSystem& files, const std::string& run)
    : files_(files), folder_(ExportsFolder(run)) {}

std::string Staging::PathOf(VersionName name) const { return JoinPath(folder_, name.ToString()); }

void Staging::RemoveStaged(const std::string& staged) {
  Status status = RemoveMatching(files_, staged, IsVersionFile);
  if (!status.ok()) postponed_ = std::move(status);
}

Result<std::string> Staging::Begin(VersionName name) {
  std::string& path = begun_[name.ToString()];
  if (!path.empty()) RemoveStaged(path);
  path = UniqueUnfinishedPath(PathOf(name));
  PSCTL_TRY(MakeDirectories(files_, path));
  return path;
}

Status Staging::MoveIntoPlace(const std::string& staged, VersionName name) {
  PSCTL_TRY(RenameDurably(files_, staged, PathOf(name)));
  begun_.erase(name.ToString());
  return {};
}

Status Staging::Release(VersionName name) {
  PSCTL_CHECK(begun_.contains(name.ToString()));
  const std::string staged = begun_[name.ToString()];
  return MoveIntoPlace(staged, name);
}

Result<bool> Staging::IsRecorded(const std::string& staged, VersionName name, uint64_t id) {
  PSCTL_ASSIGN(const bool released, Exists(files_, PathOf(name)));
  PSCTL_ASSIGN(const bool written, IsModelDirectory(files_, staged));
  if (released || !written) return false;
  auto model = StoredModel::Open(files_, staged);
  if (model.ok() && model->id() != id) return false;
  // An earlier attempt at the same version may have the same id, and be partly removed.
  const Status status = model.ok() ? model->Verify(files_) : model.status();
  if (status.code() == Status::Code::kCorruption) return false;
  PSCTL_TRY(status);
  return true;
}

Result<std::optional<VersionName>> Staging::Settle(uint64_t number, uint64_t id) {
  std::optional<VersionName> released;
  PSCTL_ASSIGN(const std::vector<std::string> entries, files_.List(folder_));
  for (const std::string& entry : entries) {
    const std::optional<VersionName> name = ParseStagedName(entry);
    if (!name) continue;
    const std::string staged = JoinPath(folder_, entry);
    bool recorded = false;
    if (name->number == number) {
      PSCTL_ASSIGN(recorded, IsRecorded(staged, *name, id));
    }
    if (recorded) {
      PSCTL_TRY(MoveIntoPlace(staged, *name));
      released = name;
    } else {
      RemoveStaged(staged);
    }
  }
  return released;
}

Status Staging::Prune(size_t keep, uint64_t keep_from) {
  postponed_ = {};
  PSCTL_ASSIGN(const auto versions, ListVersions(files_, folder_));
  if (versions.empty()) return {};
  PSCTL_ASSIGN(const std::vector<std::string> entries, files_.List(folder_));
  for (const std::string& entry : entries) {
    // A staged version with a higher number may be waiting for its release.
    const std::optional<VersionName> name = ParseStagedName(entry);
    if (name && name->number <= versions.back().number) RemoveStaged(JoinPath(folder_, entry));
  }

  auto kept = FindKeptVersions(files_, folder_, versions.back());
  if (!kept.ok()) {
    postponed_ = kept.status();
    return {};
  }
  for (const VersionName name : versions) {
    if (name.number >= keep_from) kept->insert(name.number);
  }
  // Each version is renamed before it is emptied, so that every listed version is complete.
  return RemoveOldVersions(versions, keep, *kept, [this](VersionName name) -> Result<bool> {
    const std::string staged = UniqueUnfinishedPath(PathOf(name));
    bool renamed = false;
    const Status retired = RenameDurably(files_, PathOf(name), staged, &renamed);
    if (!renamed) {
      postponed_ = retired;
      return false;
    }
    PSCTL_TRY(retired);
    RemoveStaged(staged);
    return true;
  });
}

}  // namespace psctl
