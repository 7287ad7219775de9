#include "engine/base/file_system.h"

#include <algorithm>
#include <random>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {

namespace {

constexpr size_t kChunkBytes = 64 << 10;

}  // namespace

Result<size_t> InputFile::ReadAt(uint64_t /*offset*/, char* /*to*/, size_t /*size*/) {
  return IoError("a pipe can only be read from start to end");
}

Result<std::unique_ptr<MappedFile>> InputFile::Map() { return IoError("a pipe cannot be mapped"); }

Status InputFile::Skip(uint64_t bytes) {
  std::string dropped(kChunkBytes, '\0');
  while (bytes > 0) {
    PSCTL_ASSIGN(const size_t read, Read(dropped.data(), std::min<uint64_t>(bytes, kChunkBytes)));
    if (read == 0) break;
    bytes -= read;
  }
  return {};
}

Result<std::vector<DirectoryEntry>> FileSystem::ListEntries(
    const std::string& directory, const std::function<bool(std::string_view name)>& wanted) {
  PSCTL_ASSIGN(const std::vector<std::string> names, List(directory));
  std::vector<DirectoryEntry> entries;
  for (const std::string& name : names) {
    if (!wanted(name)) continue;
    PSCTL_ASSIGN(const FileInfo info, Stat(JoinPath(directory, name)));
    entries.push_back({name, info});
  }
  return entries;
}

Result<bool> Exists(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  return info.exists();
}

Result<bool> IsDirectory(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  return info.kind == FileInfo::Kind::kDirectory;
}

Result<std::vector<std::string>> ListIfPresent(FileSystem& files, const std::string& directory) {
  auto names = files.List(directory);
  if (names.status().code() == Status::Code::kNotFound) return std::vector<std::string>();
  return names;
}

Result<std::string> RealPathIfPresent(FileSystem& files, const std::string& path) {
  auto real = files.RealPath(path);
  if (real.status().code() == Status::Code::kNotFound) return std::string();
  return real;
}

Result<std::string> ReadFile(FileSystem& files, const std::string& path, size_t max_bytes) {
  PSCTL_ASSIGN(auto file, files.OpenInput(path));
  std::string contents;
  for (;;) {
    const size_t used = contents.size();
    contents.resize(used + kChunkBytes);
    PSCTL_ASSIGN(const size_t read, file->Read(&contents[used], kChunkBytes));
    contents.resize(used + read);
    if (contents.size() > max_bytes) {
      return BadData("{}: longer than the limit of {}", path,
                     HumanBytes(static_cast<double>(max_bytes)));
    }
    if (read < kChunkBytes) return contents;
  }
}

Status CopyRest(InputFile& from, OutputFile& to, const std::function<bool()>& cancelled) {
  for (std::string piece(1 << 20, '\0');;) {
    if (cancelled && cancelled()) return Stopped("stopped");
    PSCTL_ASSIGN(const size_t read, from.Read(piece.data(), piece.size()));
    if (read == 0) return {};
    PSCTL_TRY(to.Append({piece.data(), read}));
  }
}

Status CopyFile(FileSystem& files, const std::string& from, const std::string& to,
                const std::function<bool()>& cancelled) {
  PSCTL_ASSIGN(const auto source, files.OpenInput(from));
  PSCTL_ASSIGN(const auto copy, files.OpenOutput(to, FileSystem::Mode::kReplace));
  PSCTL_TRY(CopyRest(*source, *copy, cancelled));
  return copy->Sync();
}

std::string UnfinishedPath(const std::string& path) { return path + std::string(kUnfinished); }

std::string UniqueUnfinishedPath(const std::string& path) {
  std::random_device random;
  return UnfinishedPath(fmt::format("{}.{:08x}{:08x}", path, random(), random()));
}

Status RenameDurably(FileSystem& files, const std::string& from, const std::string& to,
                     bool* renamed) {
  const Status status = files.Rename(from, to);
  if (renamed != nullptr) *renamed = status.ok();
  return status.ok() ? files.SyncDirectory(DirName(to)) : status;
}

Status CommitFile(FileSystem& files, const std::string& path) {
  return RenameDurably(files, UnfinishedPath(path), path);
}

Status CommitDirectory(FileSystem& files, const std::string& unfinished, const std::string& path) {
  PSCTL_TRY(files.SyncDirectory(unfinished));
  return RenameDurably(files, unfinished, path);
}

Status WriteFileAtomically(FileSystem& files, const std::string& path, std::string_view contents) {
  PSCTL_ASSIGN(auto file, files.OpenOutput(UnfinishedPath(path), FileSystem::Mode::kReplace));
  PSCTL_TRY(file->Append(contents));
  PSCTL_TRY(file->Sync());
  return CommitFile(files, path);
}

Status MakeDirectories(FileSystem& files, const std::string& path) {
  // An object store needs no parents, and its user may not be allowed to look at them.
  if (IsUrl(path)) return files.MakeDirectory(path);
  PSCTL_ASSIGN(const bool present, IsDirectory(files, path));
  if (present) return {};
  const std::string parent = DirName(path);
  if (parent != path) PSCTL_TRY(MakeDirectories(files, parent));
  PSCTL_TRY(files.MakeDirectory(path));
  return files.SyncDirectory(parent);
}

Status RemoveMatching(FileSystem& files, const std::string& directory,
                      bool (*is_ours)(std::string_view name)) {
  PSCTL_ASSIGN(const bool present, IsDirectory(files, directory));
  if (!present) return {};
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(directory));
  bool foreign = false;
  for (const std::string& name : names) {
    const bool ours = is_ours(name);
    if (ours) PSCTL_TRY(files.Remove(JoinPath(directory, name)));
    foreign = foreign || !ours;
  }
  return foreign ? Status() : files.Remove(directory);
}

}  // namespace psctl
