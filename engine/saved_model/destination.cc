#include "engine/saved_model/destination.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/saved_model/pins.h"

namespace psctl {
namespace {

// The empty file NUMBER.ID.replaced in a run's exports allows the run to follow that version.
constexpr std::string_view kReplacedSuffix = ".replaced";

// Returns nothing if the version is missing or its manifest is damaged.
Result<std::optional<proto::ModelManifest>> ReadIfSound(FileSystem& files,
                                                        const std::string& folder,
                                                        VersionName name) {
  auto manifest = ReadModelManifest(files, JoinPath(folder, name.ToString()));
  if (manifest.status().code() == Status::Code::kCorruption) {
    return std::optional<proto::ModelManifest>();
  }
  PSCTL_TRY(manifest.status());
  return std::optional(std::move(*manifest));
}

// Whether the last of the versions is a base, or has all versions back to one.
bool EndsInWholeChain(const std::vector<VersionName>& versions) {
  for (size_t i = versions.size(); i-- > 0;) {
    if (!versions[i].delta) return true;
    if (i == 0 || versions[i - 1].number + 1 != versions[i].number) break;
  }
  return false;
}

}  // namespace

Destination::Destination(FileSystem& files, const std::string& run, std::string folder)
    : files_(files), exports_(ExportsFolder(run)), folder_(std::move(folder)) {}

std::string Destination::PathOf(VersionName name) const {
  return JoinPath(folder_, name.ToString());
}

std::string Destination::MarkerPath(VersionName name) const {
  return PathOf(name).append(kIncompleteSuffix);
}

std::string Destination::ReplacedPath(const Newest& newest) const {
  return JoinPath(exports_,
                  fmt::format("{:08}.{:016x}{}", newest.name.number, newest.id, kReplacedSuffix));
}

Status Destination::Touch(const std::string& path) {
  PSCTL_ASSIGN(const auto file, files_.OpenOutput(path, FileSystem::Mode::kReplace));
  PSCTL_TRY(file->Sync());
  return files_.SyncDirectory(DirName(path));
}

// A damaged version does not show whose the folder is, so this returns the newest sound one.
Result<std::optional<Destination::Newest>> Destination::ReadNewest(
    const std::vector<VersionName>& versions) {
  for (auto name = versions.rbegin(); name != versions.rend(); ++name) {
    PSCTL_ASSIGN(const auto manifest, ReadIfSound(files_, folder_, *name));
    if (manifest) return std::optional(Newest{*name, ModelId(*manifest)});
  }
  return std::optional<Newest>();
}

Result<bool> Destination::IsForeign(const std::optional<Newest>& newest) {
  if (!newest) return false;
  PSCTL_ASSIGN(const auto own, ReadIfSound(files_, exports_, newest->name));
  if (own && ModelId(*own) == newest->id) return false;
  PSCTL_ASSIGN(const bool allowed, Exists(files_, ReplacedPath(*newest)));
  return !allowed;
}

Result<std::optional<VersionName>> Destination::FindForeignVersion() {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files_, folder_));
  PSCTL_ASSIGN(const bool is_exports, IsExportsFolder(files_, folder_));
  const auto has = [&names](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (is_exports || has(kRunMarkerName) || has(kModelManifestName) || has(kManifestName)) {
    return InvalidArgument("publish.to: {} is a model or a part of a run; choose another folder",
                           folder_);
  }
  const std::vector<VersionName> versions = VersionsAmong(names);
  PSCTL_ASSIGN(const std::optional<Newest> newest, ReadNewest(versions));
  PSCTL_ASSIGN(const bool is_foreign, IsForeign(newest));
  return is_foreign ? std::optional(versions.back()) : std::nullopt;
}

Status Destination::AllowReplacing() {
  PSCTL_ASSIGN(const auto versions, ListVersions(files_, folder_));
  PSCTL_ASSIGN(const std::optional<Newest> newest, ReadNewest(versions));
  PSCTL_ASSIGN(const bool is_foreign, IsForeign(newest));
  return is_foreign && newest ? Touch(ReplacedPath(*newest)) : Status();
}

Result<uint64_t> Destination::LastReplacedNumber() {
  PSCTL_ASSIGN(const std::vector<std::string> names, files_.List(exports_));
  uint64_t last = 0;
  for (const std::string& name : names) {
    if (!name.ends_with(kReplacedSuffix)) continue;
    last = std::max(last, ParseUnsigned(Split(name, '.')[0]).value_or(0));
  }
  return last;
}

Status Destination::Copy(VersionName name, const std::function<bool()>& cancelled) {
  const std::string from = JoinPath(exports_, name.ToString());
  PSCTL_ASSIGN(std::vector<std::string> names, files_.List(from));
  std::erase_if(names, [](const std::string& each) { return !IsPartFileName(each); });
  // The manifest is last, for a reader that names this version and so does not see the marker.
  names.emplace_back(kModelManifestName);
  PSCTL_TRY(MakeDirectories(files_, folder_));
  PSCTL_TRY(Touch(MarkerPath(name)));
  PSCTL_TRY(MakeDirectories(files_, PathOf(name)));
  for (const std::string& each : names) {
    PSCTL_TRY(CopyFile(files_, JoinPath(from, each), JoinPath(PathOf(name), each), cancelled));
  }
  PSCTL_TRY(files_.SyncDirectory(PathOf(name)));
  PSCTL_TRY(files_.Remove(MarkerPath(name)));
  return files_.SyncDirectory(folder_);
}

Result<Destination::Progress> Destination::CopyNewVersions(
    const std::function<void(VersionName)>& copied, const std::function<bool()>& cancelled) {
  PSCTL_ASSIGN(const std::optional<VersionName> foreign, FindForeignVersion());
  if (foreign) {
    return InvalidArgument(
        "publish.to: {} is not a version of this run; choose another folder, or stop the run that "
        "publishes there and train with --replace-published",
        PathOf(*foreign));
  }
  PSCTL_ASSIGN(std::vector<VersionName> there, ListVersions(files_, folder_));
  PSCTL_ASSIGN(std::optional<Newest> newest, ReadNewest(there));
  PSCTL_ASSIGN(const auto own, ListVersions(files_, exports_));
  for (const VersionName name : own) {
    if (!there.empty() && name.number <= there.back().number) continue;
    PSCTL_ASSIGN(const auto manifest, ReadIfSound(files_, exports_, name));
    if (!manifest || (name.delta && (!newest || manifest->parent() != newest->id))) continue;
    PSCTL_TRY(Copy(name, cancelled));
    there.push_back(name);
    newest = {name, ModelId(*manifest)};
    copied(name);
  }
  Progress progress = {there.empty() ? 0 : there.back().number};
  if (own.empty()) return progress;
  PSCTL_ASSIGN(const auto last, ReadIfSound(files_, exports_, own.back()));
  progress.needs_base =
      !last || !newest || ModelId(*last) != newest->id || !EndsInWholeChain(there);
  return progress;
}

// The marker stays if the directory has files that are not psctl's.
Status Destination::RemoveMarked(VersionName name) {
  PSCTL_TRY(RemoveMatching(files_, PathOf(name), IsVersionFile));
  PSCTL_ASSIGN(const bool remains, Exists(files_, PathOf(name)));
  if (remains) return {};
  PSCTL_TRY(files_.SyncDirectory(folder_));
  return files_.Remove(MarkerPath(name));
}

Status Destination::Prune(size_t keep) {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files_, folder_));
  for (const std::string& each : names) {
    const auto name = VersionName::Parse(each.substr(0, each.find('.')));
    if (name && each == BaseName(MarkerPath(*name))) PSCTL_TRY(RemoveMarked(*name));
  }
  const std::vector<VersionName> versions = VersionsAmong(names);
  if (versions.size() <= keep) return {};
  PSCTL_ASSIGN(const auto kept, FindKeptVersions(files_, folder_, versions.back()));
  return RemoveOldVersions(versions, keep, kept, [this](VersionName name) -> Result<bool> {
    PSCTL_TRY(Touch(MarkerPath(name)));
    PSCTL_TRY(RemoveMarked(name));
    return true;
  });
}

}  // namespace psctl
