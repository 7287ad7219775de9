#include "engine/formats/file_list.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "engine/base/path.h"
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

// Matches one path component at a time, so that brackets in the name of an existing parent
// directory are taken literally.
Result<Paths> Expand(FileSystem& files, const std::string& pattern) {
  Paths paths = {pattern.starts_with('/') ? "/" : "."};
  for (const std::string_view part : Split(pattern, '/')) {
    if (part.empty()) continue;
    Paths deeper;
    for (const std::string& directory : paths) {
      PSCTL_ASSIGN(const bool literal, Exists(files, JoinPath(directory, part)));
      if (literal) {
        deeper.push_back(JoinPath(directory, part));
      } else if (part.find_first_of("*?[") != std::string_view::npos) {
        PSCTL_ASSIGN(const Paths names, ListIfPresent(files, directory));
        for (const std::string& name : names) {
          if (fnmatch(std::string(part).c_str(), name.c_str(), FNM_PERIOD) == 0 &&
              (IsLeftover(part) || !IsLeftover(name))) {
            deeper.push_back(JoinPath(directory, name));
          }
        }
      }
    }
    paths = std::move(deeper);
  }
  return paths;
}

Status AddFiles(FileSystem& files, const std::string& path, int depth, std::vector<DataFile>* out,
                Paths* unfinished) {
  constexpr int kMaxDepth = 16;
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  if (info.kind != FileInfo::Kind::kDirectory) {
    out->push_back({path, info.bytes, info.kind == FileInfo::Kind::kStream, info.modified});
    return {};
  }
  if (depth == kMaxDepth) {
    return InvalidArgument("{}: more than {} directories deep; is a link looping?", path,
                           kMaxDepth);
  }
  PSCTL_ASSIGN(const Paths names, files.List(path));
  for (const std::string& name : names) {
    if (name.starts_with('.') || name.starts_with('_')) continue;
    if (IsUnfinished(name) && unfinished != nullptr) unfinished->push_back(JoinPath(path, name));
    if (!IsLeftover(name)) {
      PSCTL_TRY(AddFiles(files, JoinPath(path, name), depth + 1, out, unfinished));
    }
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
  return AddFiles(files, directory, 0, out, unfinished);
}

Result<std::vector<DataFile>> ListFiles(FileSystem& files, const Paths& patterns,
                                        const DataSpec& data) {
  std::vector<DataFile> found;
  for (const std::string& pattern : patterns) {
    const size_t before = found.size();
    if (pattern == kStandardInput) {
      found.push_back({pattern, 0, true});
    } else if (!pattern.empty() && !IsUrl(pattern)) {
      PSCTL_ASSIGN(const Paths paths, Expand(files, pattern));
      for (const std::string& path : paths) PSCTL_TRY(AddFiles(files, path, 0, &found, nullptr));
    }
    if (found.size() > before) continue;
    if (data.command.empty()) return InvalidArgument("no file matches \"{}\"", pattern);
    found.push_back({pattern, 0, false});
  }
  return found;
}

}  // namespace psctl
