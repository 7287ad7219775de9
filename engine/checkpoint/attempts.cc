#include "engine/checkpoint/attempts.h"

#include <algorithm>
#include <array>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"

namespace psctl {
namespace {

// A folder of a run, and the names in it that belong to an attempt.
struct AttemptPart {
  std::string_view folder;
  bool (*belongs)(std::string_view name);
};

constexpr std::array<AttemptPart, 4> kAttemptParts = {{
    {kCheckpointsName, IsCheckpointName},
    {kEventsName, IsEventFile},
    {kDumpsName, IsDumpFile},
    {"", [](std::string_view name) { return name == kMetricsName || name == kResolvedJobName; }},
}};

std::string AttemptsFolder(const std::string& run) { return JoinPath(run, "attempts"); }

std::string AttemptPath(const std::string& run, uint64_t number) {
  return JoinPath(AttemptsFolder(run), std::to_string(number));
}

std::string FolderOf(const std::string& run, const AttemptPart& part) {
  return part.folder.empty() ? run : JoinPath(run, part.folder);
}

Status MoveAttempt(FileSystem& files, const std::string& from, const std::string& to) {
  for (const AttemptPart& part : kAttemptParts) {
    const std::string source = FolderOf(from, part);
    const std::string target = FolderOf(to, part);
    PSCTL_ASSIGN(std::vector<std::string> names, ListIfPresent(files, source));
    std::erase_if(names, [&part](const std::string& name) { return !part.belongs(name); });
    if (names.empty()) continue;
    PSCTL_TRY(MakeDirectories(files, target));
    for (const std::string& name : names) {
      PSCTL_TRY(files.Rename(JoinPath(source, name), JoinPath(target, name)));
    }
    PSCTL_TRY(files.SyncDirectory(target));
    PSCTL_TRY(files.SyncDirectory(source));
  }
  return {};
}

// Returns the attempts' numbers in ascending order.
Result<std::vector<uint64_t>> ListAttempts(FileSystem& files, const std::string& run) {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, AttemptsFolder(run)));
  std::vector<uint64_t> numbers;
  for (const std::string& name : names) {
    const std::optional<uint64_t> number = ParseUnsigned(name.substr(0, name.find('.')));
    if (number) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

// The directory stays if anything else, such as an export, has been put in it.
Status RemoveEmptiedAttempt(FileSystem& files, const std::string& path) {
  const auto nothing = [](std::string_view /*name*/) { return false; };
  PSCTL_ASSIGN(const std::vector<std::string> names, files.List(path));
  for (const std::string& name : names) {
    PSCTL_TRY(RemoveMatching(files, JoinPath(path, name), nothing));
  }
  PSCTL_TRY(RemoveMatching(files, path,
                           [](std::string_view name) { return name.starts_with(kRunMarkerName); }));
  return files.SyncDirectory(DirName(path));
}

}  // namespace

Result<std::string> SetAttemptAside(FileSystem& files, const std::string& run) {
  PSCTL_ASSIGN(const std::vector<uint64_t> numbers, ListAttempts(files, run));
  std::string path = AttemptPath(run, numbers.empty() ? 1 : numbers.back() + 1);
  const std::string unfinished = UnfinishedPath(path);
  PSCTL_TRY(MakeDirectories(files, unfinished));
  PSCTL_TRY(WriteFileAtomically(files, JoinPath(unfinished, kRunMarkerName), kRunMarkerText));
  PSCTL_TRY(MoveAttempt(files, run, unfinished));
  PSCTL_TRY(RenameDurably(files, unfinished, path));
  return path;
}

Status CheckAttempt(FileSystem& files, const std::string& run, uint64_t number) {
  PSCTL_ASSIGN(const bool present, IsRunDirectory(files, AttemptPath(run, number)));
  if (present) return {};
  PSCTL_ASSIGN(const std::vector<uint64_t> numbers, ListAttempts(files, run));
  std::vector<std::string> names(numbers.size());
  std::ranges::transform(numbers, names.begin(),
                         [](uint64_t each) { return std::to_string(each); });
  return InvalidArgument("{}: there is no attempt {}; it has {}", run, number,
                         names.empty() ? "none" : Join(names, ", "));
}

Status RestoreAttempt(FileSystem& files, const std::string& run, uint64_t number) {
  const std::string path = AttemptPath(run, number);
  // Fails if a process is training in the attempt's directory.
  PSCTL_TRY(files.Lock(JoinPath(path, kRunMarkerName)).status());
  PSCTL_TRY(RenameDurably(files, path, UnfinishedPath(path)));
  return RecoverAttempts(files, run);
}

Status RecoverAttempts(FileSystem& files, const std::string& run) {
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, AttemptsFolder(run)));
  for (const std::string& name : names) {
    if (!name.ends_with(kUnfinished)) continue;
    const std::string path = JoinPath(AttemptsFolder(run), name);
    PSCTL_TRY(MoveAttempt(files, path, run));
    PSCTL_TRY(RemoveEmptiedAttempt(files, path));
  }
  return {};
}

}  // namespace psctl
