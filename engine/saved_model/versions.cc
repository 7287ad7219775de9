#include "engine/saved_model/versions.h"

#include <sys/resource.h>

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"

namespace psctl {
namespace {

// What is at a path, in enough detail to notice that it was pruned or replaced.
struct PathState {
  bool operator==(const PathState&) const = default;

  std::string real_path;
  std::vector<VersionName> versions;
  std::string manifest;
};

Result<PathState> ReadPathState(FileSystem& files, const std::string& path) {
  PathState state;
  PSCTL_ASSIGN(state.real_path, RealPathIfPresent(files, path));
  PSCTL_ASSIGN(state.versions, ListVersions(files, path));
  PSCTL_ASSIGN(const bool is_model, IsModelDirectory(files, path));
  if (!is_model) return state;
  auto manifest = ReadFile(files, JoinPath(path, kModelManifestName), SIZE_MAX);
  if (manifest.status().code() == Status::Code::kNotFound) return state;
  PSCTL_ASSIGN(state.manifest, std::move(manifest));
  return state;
}

Status OpenAndUseChain(FileSystem& files, const std::string& path,
                       const std::function<Status(const Chain&)>& use) {
  PSCTL_ASSIGN(Chain chain, Chain::Open(files, path));
  // A long chain may have more files than a process can keep open. The rest are opened on demand.
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  uint64_t count = 0;
  for (StoredModel& model : chain.models) {
    count += model.CountFiles();
    if (count <= limit.rlim_cur / 4) PSCTL_TRY(model.OpenFiles(files));
  }
  return use(chain);
}

}  // namespace

std::optional<VersionName> VersionName::Parse(std::string_view name) {
  // A server parses every name ten times a second, so this does not compare with ToString.
  const std::string_view digits = name.substr(0, name.find('-'));
  const std::string_view kind = name.substr(digits.size());
  const VersionName parsed = {ParseUnsigned(digits).value_or(0), kind == "-delta"};
  const bool is_padded = digits.size() == 8 || (digits.size() > 8 && digits[0] != '0');
  if (parsed.number == 0 || !is_padded || (!parsed.delta && kind != "-base")) return std::nullopt;
  return parsed;
}

std::string VersionName::ToString() const { return fmt::format("{:08}-{}", number, kind()); }

std::vector<VersionName> VersionsAmong(const std::vector<std::string>& names) {
  std::vector<VersionName> versions;
  for (const std::string& name : names) {
    if (const auto version = VersionName::Parse(name)) versions.push_back(*version);
    if (!name.ends_with(kIncompleteSuffix)) continue;
    std::erase(versions,
               VersionName::Parse(name.substr(0, name.size() - kIncompleteSuffix.size())));
  }
  std::stable_sort(versions.begin(), versions.end(),
                   [](VersionName a, VersionName b) { return a.number < b.number; });
  return versions;
}

Result<std::vector<VersionName>> ListVersions(FileSystem& files, const std::string& folder) {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, folder));
  return VersionsAmong(names);
}

bool IsVersionFile(std::string_view name) {
  return name.starts_with(kModelManifestName) || IsPartFileName(name);
}

Result<StoredModel> OpenVersion(FileSystem& files, const std::string& folder, VersionName name) {
  const std::string path = JoinPath(folder, name.ToString());
  PSCTL_ASSIGN(const bool is_model, IsModelDirectory(files, path));
  if (!is_model) return Corruption("{}: damaged: it has no MODEL file", path);
  PSCTL_ASSIGN(StoredModel model, StoredModel::Open(files, path));
  const VersionName held = {model.manifest.version(), model.manifest.delta()};
  if (held == name) return model;
  return Corruption("{}: out of order: it holds {}", path,
                    held.number > 0 ? held.ToString() : "a model that training did not publish");
}

bool AreAlike(const proto::ModelManifest& a, const proto::ModelManifest& b) {
  const auto same_counts = [](const proto::ModelTable& one, const proto::ModelTable& other) {
    return one.count_columns() == other.count_columns();
  };
  return a.settings() == b.settings() && a.vectors() == b.vectors() &&
         std::equal(a.tables().begin(), a.tables().end(), b.tables().begin(), b.tables().end(),
                    same_counts);
}

Status CheckFollows(const StoredModel& delta, const proto::ModelManifest& parent) {
  const proto::ModelManifest& manifest = delta.manifest;
  if (manifest.version() != parent.version() + 1) {
    return Corruption("{}: out of order: it changes version {}, and not {}", delta.directory,
                      manifest.version() - 1, parent.version());
  }
  if (manifest.parent() == ModelId(parent) && AreAlike(manifest, parent)) return {};
  return Corruption("{}: out of order: it changes another run's version {}", delta.directory,
                    parent.version());
}

Result<bool> HoldsModels(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const bool is_run, IsRunDirectory(files, path));
  PSCTL_ASSIGN(const bool is_model, IsModelDirectory(files, path));
  if (is_run || is_model) return !is_run;
  PSCTL_ASSIGN(const auto versions, ListVersions(files, path));
  return !versions.empty();
}

Result<Chain> Chain::Open(FileSystem& files, const std::string& path) {
  Chain chain;
  PSCTL_ASSIGN(const auto inside, ListVersions(files, path));
  PSCTL_ASSIGN(const bool is_model, IsModelDirectory(files, path));
  const bool is_folder = !inside.empty() && !is_model;
  PSCTL_ASSIGN(chain.models.emplace_back(), is_folder ? OpenVersion(files, path, inside.back())
                                                      : StoredModel::Open(files, path));
  if (!chain.newest().manifest.delta()) return chain;

  PSCTL_ASSIGN(const std::string real, files.RealPath(chain.newest().directory));
  const std::string folder = is_folder ? path : DirName(real);
  PSCTL_ASSIGN(const auto versions, ListVersions(files, folder));
  while (chain.models.back().manifest.delta()) {
    const StoredModel& delta = chain.models.back();
    const uint64_t number = delta.manifest.version() - 1;
    const auto name = std::find_if(versions.begin(), versions.end(),
                                   [number](VersionName each) { return each.number == number; });
    if (name == versions.end()) {
      return Corruption("{}: this delta changes version {}, which is not beside it",
                        delta.directory, number);
    }
    PSCTL_ASSIGN(StoredModel parent, OpenVersion(files, folder, *name));
    PSCTL_TRY(CheckFollows(delta, parent.manifest));
    chain.models.push_back(std::move(parent));
  }
  std::reverse(chain.models.begin(), chain.models.end());
  return chain;
}

Status WithChain(FileSystem& files, const std::string& path,
                 const std::function<Status(const Chain&)>& use) {
  constexpr int kMaxTries = 20;
  PSCTL_ASSIGN(PathState before, ReadPathState(files, path));
  for (int tries = 1;; ++tries) {
    Status status = OpenAndUseChain(files, path, use);
    if (status.ok() || tries == kMaxTries) return status;
    PSCTL_ASSIGN(PathState after, ReadPathState(files, path));
    if (after == before) return status;
    before = std::move(after);
  }
}

ChainReader::ChainReader(FileSystem& files, const Chain& chain, size_t table)
    : layers_(chain.models.size()) {
  // A long chain may have more files than a process can keep open, so the deltas' files are only
  // open while a buffer is filled. The buffers share a fixed amount of memory.
  constexpr size_t kAllBufferBytes = 32 << 20;
  size_t parts = 0;
  for (const StoredModel& model : chain.models) {
    parts += model.manifest.tables(static_cast<int>(table)).parts_size();
  }
  const size_t buffer_bytes = std::clamp<size_t>(kAllBufferBytes / parts, 4 << 10, 256 << 10);
  readers_.reserve(chain.models.size());
  for (const StoredModel& model : chain.models) {
    readers_.emplace_back(files, model, table, model.manifest.delta() ? buffer_bytes : 0);
  }
}

Status ChainReader::ReadShard(size_t shard, ShardRows* rows) {
  for (size_t i = 0; i < readers_.size(); ++i) PSCTL_TRY(readers_[i].ReadShard(shard, &layers_[i]));
  FoldShards(layers_, rows);
  return {};
}

Status ChainReader::Finish() {
  for (ModelTableReader& reader : readers_) PSCTL_TRY(reader.Finish());
  return {};
}

}  // namespace psctl
