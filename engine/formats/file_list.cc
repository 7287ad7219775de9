#include "engine/formats/file_list.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "engine/base/path.h"
#include "engine/base/s3_url.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

using Paths = std::vector<std::string>;

bool EndsInAny(std::string_view name, std::initializer_list<std::string_view> endings) {
  const std::string lowercase = Lowercase(name);
  return std::ranges::any_of(endings, [&](auto ending) { return lowercase.ends_with(ending); });
}

// Whether the name is one that copying tools, log shippers and editors give to a backup, or to a
// file that they are still writing.
bool IsUnfinished(std::string_view name) {
  return EndsInAny(name, {".tmp", ".temp", ".partial", ".inprogress", ".in-progress", ".pending",
                          "._copying_", ".filepart", ".crdownload", ".gstmp", ".swp", ".bak", "~"});
}

// Whether the name is that of a metadata or checksum file that writers put beside their data.
bool IsSidecar(std::string_view name) {
  return EqualsIgnoringCase(name, "manifest") ||
         EndsInAny(name, {"manifest.json", ".manifest", "metadata.json", ".crc", ".md5", ".sha1",
                          ".sha256", ".lock", "_$folder$"});
}

bool IsLeftover(std::string_view name) { return IsUnfinished(name) || IsSidecar(name); }

bool IsPattern(std::string_view part) { return part.find_first_of("*?[") != kNowhere; }

// Returns the entries of a directory that one component of a pattern matches, named by their paths.
Result<std::vector<DirectoryEntry>> MatchPart(FileSystem& files, const std::string& directory,
                                              const std::string& part) {
  const std::string literal = JoinPath(directory, part);
  PSCTL_ASSIGN(const FileInfo info, files.Stat(literal));
  std::vector<DirectoryEntry> matches;
  if (info.exists()) matches.push_back({literal, info});
  if (info.exists() || !IsPattern(part)) return matches;
  auto entries = files.ListEntries(directory, [&part](std::string_view name) {
    return fnmatch(part.c_str(), std::string(name).c_str(), FNM_PERIOD) == 0 &&
           (IsLeftover(part) || !IsLeftover(name));
  });
  if (entries.status().code() == Status::Code::kNotFound) return matches;
  PSCTL_ASSIGN(matches, std::move(entries));
  for (DirectoryEntry& match : matches) match.name = JoinPath(directory, match.name);
  return matches;
}

// Matches one path component at a time, so that brackets in the name of an existing parent
// directory are taken literally. Returns entries that are named by their paths.
Result<std::vector<DirectoryEntry>> Expand(FileSystem& files, std::string_view pattern) {
  std::string root = pattern.starts_with('/') ? "/" : ".";
  if (IsUrl(pattern)) {
    PSCTL_TRY(CheckS3Url(pattern));
    root = BucketUrl(pattern);
    pattern.remove_prefix(root.size());
  }
  std::vector<DirectoryEntry> found = {{root, {FileInfo::Kind::kDirectory}}};
  std::vector<std::string_view> parts = Split(pattern, '/');
  std::erase(parts, "");
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<DirectoryEntry> deeper;
    for (const DirectoryEntry& parent : found) {
      if (parent.info.kind != FileInfo::Kind::kDirectory) continue;
      // A plain parent is not looked at, because an object store may allow only what is below it.
      if (i + 1 < parts.size() && !IsPattern(parts[i])) {
        deeper.push_back({JoinPath(parent.name, parts[i]), parent.info});
        continue;
      }
      PSCTL_ASSIGN(const auto matches, MatchPart(files, parent.name, std::string(parts[i])));
      deeper.insert(deeper.end(), matches.begin(), matches.end());
    }
    found = std::move(deeper);
  }
  return found;
}

Status AddFiles(FileSystem& files, const std::string& path, const FileInfo& info, int depth,
                std::vector<DataFile>* out, Paths* unfinished) {
  constexpr int kMaxDepth = 16;
  if (info.kind != FileInfo::Kind::kDirectory) {
    out->push_back({path, info.bytes, info.kind == FileInfo::Kind::kStream, info.modified});
    return {};
  }
  if (depth == kMaxDepth) {
    return InvalidArgument("{}: more than {} directories deep; is a link looping?", path,
                           kMaxDepth);
  }
  const auto is_data = [&](std::string_view name) {
    if (name.starts_with('.') || name.starts_with('_')) return false;
    if (IsUnfinished(name) && unfinished != nullptr) unfinished->push_back(JoinPath(path, name));
    return !IsLeftover(name);
  };
  PSCTL_ASSIGN(const std::vector<DirectoryEntry> entries, files.ListEntries(path, is_data));
  for (const DirectoryEntry& entry : entries) {
    PSCTL_TRY(AddFiles(files, JoinPath(path, entry.name), entry.info, depth + 1, out, unfinished));
  }
  return {};
}

std::string WithoutPercentEscapes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = text[i];
    if (uint8_t escaped = 0;
        byte == '%' && i + 2 < text.size() &&
        std::from_chars(&text[i + 1], &text[i + 1] + 2, escaped, 16).ptr == &text[i + 1] + 2) {
      byte = escaped;
      i += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> PartitionValues(std::string_view path) {
  std::vector<std::pair<std::string, std::string>> values;
  std::vector<std::string_view> folders = Split(path, '/');
  folders.pop_back();
  for (const std::string_view folder : folders) {
    const size_t equals = folder.find('=');
    if (equals == kNowhere || equals == 0) continue;
    const std::string_view value = folder.substr(equals + 1);
    values.emplace_back(WithoutPercentEscapes(folder.substr(0, equals)),
                        value == "__HIVE_DEFAULT_PARTITION__" ? "" : WithoutPercentEscapes(value));
  }
  return values;
}

Status AddFilesBelow(FileSystem& files, const std::string& directory, std::vector<DataFile>* out,
                     Paths* unfinished) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(directory));
  return AddFiles(files, directory, info, 0, out, unfinished);
}

Result<std::vector<DataFile>> ListFiles(FileSystem& files, const Paths& patterns,
                                        const DataSpec& data) {
  std::vector<DataFile> found;
  for (const std::string& pattern : patterns) {
    const size_t before = found.size();
    if (pattern == kStandardInput) {
      found.push_back({pattern, 0, true});
    } else if (!pattern.empty() && (data.command.empty() || !IsUrl(pattern))) {
      PSCTL_ASSIGN(const std::vector<DirectoryEntry> matches, Expand(files, pattern));
      for (const DirectoryEntry& match : matches) {
        PSCTL_TRY(AddFiles(files, match.name, match.info, 0, &found, nullptr));
      }
    }
    if (found.size() > before) continue;
    if (data.command.empty()) return InvalidArgument("no file matches \"{}\"", pattern);
    found.push_back({pattern, 0, false});
  }
  return found;
}

Result<std::vector<DataFile>> ListRereadableFiles(FileSystem& files, const Paths& patterns,
                                                  const DataSpec& data) {
  PSCTL_ASSIGN(std::vector<DataFile> listed, ListFiles(files, patterns, data));
  for (const DataFile& file : listed) {
    if (!file.is_stream) continue;
    return InvalidArgument(
        "{} is a pipe or device, so it can be read only once; save its rows in a file", file.path);
  }
  return listed;
}

}  // namespace psctl
