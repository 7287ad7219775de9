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

struct Waiting {
  VersionName name;
  uint64_t id;
  uint64_t parent;
};

// Returns the sound versions after the number `after`, oldest first. A version is left out if a
// later one has fewer passes, because a rewind or restart has then rejected it.
Result<std::vector<Waiting>> ListWaiting(FileSystem& files, const std::string& exports,
                                         uint64_t after) {
  PSCTL_ASSIGN(const auto names, ListVersions(files, exports));
  std::vector<Waiting> waiting;
  uint64_t fewest_passes = UINT64_MAX;
  for (auto name = names.rbegin(); name != names.rend() && name->number > after; ++name) {
    PSCTL_ASSIGN(const auto manifest, ReadIfSound(files, exports, *name));
    if (!manifest || manifest->passes() > fewest_passes) continue;
    fewest_passes = manifest->passes();
    waiting.push_back({*name, ModelId(*manifest), manifest->parent()});
  }
  std::reverse(waiting.begin(), waiting.end());
  return waiting;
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

Result<std::optional<Destination::Newest>> Destination::ReadNewest(
    const std::vector<VersionName>& versions) {
  if (versions.empty()) return std::optional<Newest>();
  PSCTL_ASSIGN(const auto manifest, ReadIfSound(files_, folder_, versions.back()));
  return std::optional(Newest{versions.back(), manifest ? ModelId(*manifest) : 0});
}

// A damaged version is of no use to anyone, so its name is proof enough.
Result<bool> Destination::IsOwn(const Newest& newest) {
  PSCTL_ASSIGN(const auto own, ReadIfSound(files_, exports_, newest.name));
  return own && (newest.id == 0 || ModelId(*own) == newest.id);
}

Result<bool> Destination::IsForeign(const std::optional<Newest>& newest) {
  if (!newest) return false;
  PSCTL_ASSIGN(const bool is_own, IsOwn(*newest));
  PSCTL_ASSIGN(const bool allowed, Exists(files_, ReplacedPath(*newest)));
  return !is_own && !allowed;
}

Result<bool> Destination::HasAllFiles(VersionName name) {
  PSCTL_ASSIGN(const auto own,
               files_.ListEntries(JoinPath(exports_, name.ToString()), IsVersionFile));
  PSCTL_ASSIGN(const auto copies, files_.ListEntries(PathOf(name), IsVersionFile));
  return std::includes(copies.begin(), copies.end(), own.begin(), own.end(),
                       [](const DirectoryEntry& a, const DirectoryEntry& b) {
                         return std::tie(a.name, a.info.bytes) < std::tie(b.name, b.info.bytes);
                       });
}

// Returns what the newest version needs and the folder lacks, oldest first. There may be a thousand
// deltas, so only the base is looked into. It is also what a bucket's expiry rule takes first.
Result<std::vector<VersionName>> Destination::FindLost(const Newest& newest,
                                                       const std::vector<VersionName>& there) {
  std::vector<VersionName> lost;
  PSCTL_ASSIGN(const bool is_own, IsOwn(newest));
  if (!is_own) return lost;
  PSCTL_ASSIGN(const auto own, ListVersions(files_, exports_));
  for (auto name = std::find(own.rbegin(), own.rend(), newest.name); name != own.rend(); ++name) {
    bool is_whole =
        std::ranges::count(there, *name) > 0 && (*name != newest.name || newest.id != 0);
    if (is_whole && !name->delta) {
      PSCTL_ASSIGN(is_whole, HasAllFiles(*name));
    }
    if (!is_whole) lost.push_back(*name);
    if (!name->delta) break;
  }
  std::reverse(lost.begin(), lost.end());
  return lost;
}

Result<std::optional<VersionName>> Destination::FindForeignVersion() {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files_, folder_));
  PSCTL_ASSIGN(const bool is_exports, IsExportsFolder(files_, folder_));
  const auto has = [&names](std::string_view name) { return std::ranges::count(names, name) > 0; };
  PSCTL_ASSIGN(const FileInfo info, names.empty() ? files_.Stat(folder_) : FileInfo());
  if (is_exports || info.kind == FileInfo::Kind::kFile || has(kRunMarkerName) ||
      has(kModelManifestName) || has(kManifestName)) {
    return InvalidArgument(
        "publish.to: {} is a file, a model or a part of a run; choose another folder", folder_);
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
  PSCTL_ASSIGN(const auto there, ListVersions(files_, folder_));
  PSCTL_ASSIGN(std::optional<Newest> newest, ReadNewest(there));
  if (newest) {
    PSCTL_ASSIGN(const std::vector<VersionName> lost, FindLost(*newest, there));
    for (const VersionName name : lost) {
      PSCTL_TRY(Copy(name, cancelled));
      copied(name);
    }
    if (!lost.empty()) {
      PSCTL_ASSIGN(newest, ReadNewest(there));
    }
  }
  Newest last = newest.value_or(Newest());
  PSCTL_ASSIGN(const std::vector<Waiting> waiting, ListWaiting(files_, exports_, last.name.number));
  for (const Waiting& version : waiting) {
    if (version.name.delta && version.parent != last.id) continue;
    PSCTL_TRY(Copy(version.name, cancelled));
    last = {version.name, version.id};
    copied(version.name);
  }
  PSCTL_ASSIGN(const auto own, ListVersions(files_, exports_));
  PSCTL_ASSIGN(const bool is_own, IsOwn(last));
  return Progress{last.name.number, !own.empty() && (own.back() != last.name || !is_own)};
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
