#include "engine/base/cgroup.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

std::string ReadKernelFile(FileSystem& files, const std::string& path) {
  constexpr size_t kMaxBytes = 64 << 20;  // A machine may have very many mounts.
  auto text = ReadFile(files, path, kMaxBytes);
  return text.ok() ? std::move(*text) : "";
}

std::string ReadFirstLine(FileSystem& files, const std::string& path) {
  const std::string text = ReadKernelFile(files, path);
  return text.substr(0, text.find('\n'));
}

bool ListsController(std::string_view list, std::string_view controller) {
  return std::ranges::count(Split(list, ','), controller) > 0;
}

// In mountinfo, a space or backslash in a path is a backslash and three octal digits.
std::string UnescapeMountPath(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      path += static_cast<char>((text[i + 1] - '0') * 64 + (text[i + 2] - '0') * 8 +
                                (text[i + 3] - '0'));
      i += 3;
    } else {
      path += text[i];
    }
  }
  return path;
}

// Finds the directories of this process's groups.
class CgroupFinder {
 public:
  explicit CgroupFinder(FileSystem& files)
      : groups_(ReadKernelFile(files, "/proc/self/cgroup")),
        mounts_(ReadKernelFile(files, "/proc/self/mountinfo")) {}

  // Returns the directories of this process's group and of its mounted ancestors. `controller`
  // names a cgroup v1 hierarchy, or is empty for cgroup v2.
  std::vector<std::string> Directories(std::string_view controller) const {
    std::vector<std::string> directories;
    const std::optional<std::string> group = GroupPath(controller);
    if (!group) return directories;
    // A line is "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG]... - TYPE SOURCE OPTIONS".
    for (const std::string_view line : Split(mounts_, '\n')) {
      const std::vector<std::string_view> words = Split(line, ' ');
      if (words.size() < 10) continue;
      const std::string_view type = words[words.size() - 3];
      const bool matches = controller.empty()
                               ? type == "cgroup2"
                               : type == "cgroup" && ListsController(words.back(), controller);
      // A container may have only its own part of the hierarchy mounted.
      const std::string root = words[3] == "/" ? "" : UnescapeMountPath(words[3]);
      if (!matches || !(*group + "/").starts_with(root + "/")) continue;
      directories.push_back(UnescapeMountPath(words[4]));
      for (const std::string_view name : Split(std::string_view(*group).substr(root.size()), '/')) {
        if (!name.empty()) directories.push_back(JoinPath(directories.back(), std::string(name)));
      }
    }
    return directories;
  }

 private:
  // A line is "ID:CONTROLLERS:PATH", and the path may have colons too.
  std::optional<std::string> GroupPath(std::string_view controller) const {
    for (const std::string_view line : Split(groups_, '\n')) {
      const std::vector<std::string_view> parts = Split(line, ':');
      if (parts.size() < 3 || !ListsController(parts[1], controller)) continue;
      return std::string(line.substr(parts[0].size() + parts[1].size() + 2));
    }
    return std::nullopt;
  }

  const std::string groups_;
  const std::string mounts_;
};

// Lowers the memory limit to `bytes`. Text such as "max" or "-1" means no limit.
void LimitMemory(std::string_view bytes, CgroupLimits* limits) {
  limits->memory_bytes = std::min(limits->memory_bytes, ParseUnsigned(bytes).value_or(UINT64_MAX));
}

// Lowers the core limit to quota / period, rounded up. A quota of "max" or "-1" means no limit.
void LimitCores(std::string_view quota_text, std::string_view period_text, CgroupLimits* limits) {
  const uint64_t quota = ParseUnsigned(quota_text).value_or(0);
  const uint64_t period = ParseUnsigned(period_text).value_or(0);
  if (quota > 0 && period > 0) limits->cores = std::min(limits->cores, (quota - 1) / period + 1);
}

}  // namespace

CgroupLimits ReadCgroupLimits(FileSystem& files) {
  const CgroupFinder finder(files);
  CgroupLimits limits;
  for (const std::string& group : finder.Directories("")) {
    LimitMemory(ReadFirstLine(files, JoinPath(group, "memory.max")), &limits);
    const std::string cpu = ReadFirstLine(files, JoinPath(group, "cpu.max"));
    const std::vector<std::string_view> words = Split(cpu, ' ');
    if (words.size() == 2) LimitCores(words[0], words[1], &limits);
  }
  for (const std::string& group : finder.Directories("memory")) {
    LimitMemory(ReadFirstLine(files, JoinPath(group, "memory.limit_in_bytes")), &limits);
    // The inherited limit in memory.stat includes ancestors that a container cannot see.
    constexpr std::string_view kInherited = "hierarchical_memory_limit ";
    const std::string statistics = ReadKernelFile(files, JoinPath(group, "memory.stat"));
    for (const std::string_view line : Split(statistics, '\n')) {
      if (line.starts_with(kInherited)) LimitMemory(line.substr(kInherited.size()), &limits);
    }
  }
  for (const std::string& group : finder.Directories("cpu")) {
    LimitCores(ReadFirstLine(files, JoinPath(group, "cpu.cfs_quota_us")),
               ReadFirstLine(files, JoinPath(group, "cpu.cfs_period_us")), &limits);
  }
  return limits;
}

}  // namespace psctl
