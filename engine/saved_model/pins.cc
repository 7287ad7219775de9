#include "engine/saved_model/pins.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr std::string_view kPinSuffix = ".pin";
constexpr std::string_view kLeaseSuffix = ".lease";
constexpr size_t kMaxPinBytes = 1024;
constexpr size_t kMaxHolderBytes = 200;
constexpr int64_t kLeaseNanoseconds = int64_t{kLeaseDays} * 24 * 3600 * 1'000'000'000;
constexpr double kLeaseRenewalSeconds = 60;
constexpr double kLeaseRetrySeconds = 1;

std::optional<uint64_t> LeasedNumber(std::string_view name) {
  if (!name.ends_with(kLeaseSuffix)) return std::nullopt;
  return ParseUnsigned(name.substr(0, name.find('.')));
}

Result<std::set<uint64_t>> ReadPins(FileSystem& files, const std::string& folder) {
  std::set<uint64_t> numbers;
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, folder));
  for (const std::string& name : names) {
    if (!name.ends_with(kPinSuffix)) continue;
    PSCTL_ASSIGN(const FileInfo info, files.Stat(JoinPath(folder, name)));
    if (info.kind != FileInfo::Kind::kFile || info.bytes > kMaxPinBytes) continue;
    auto pin = ReadPinFile(files, JoinPath(folder, name));
    // A stray file must not stop retention, or the disk would fill.
    if (pin.status().code() == Status::Code::kInvalidArgument) continue;
    PSCTL_ASSIGN(const std::optional<uint64_t> number, std::move(pin));
    if (number) numbers.insert(*number);
  }
  return numbers;
}

}  // namespace

Result<std::optional<uint64_t>> ReadPinFile(FileSystem& files, const std::string& path) {
  auto text = ReadFile(files, path, kMaxPinBytes);
  if (text.status().code() == Status::Code::kNotFound) return std::optional<uint64_t>();
  PSCTL_TRY(text.status());
  std::erase_if(*text, [](char c) { return c == '\r' || c == '\n'; });
  const std::optional<uint64_t> pin = ParseUnsigned(Trim(*text));
  if (pin > 0 || Trim(*text).empty()) return pin;
  return InvalidArgument("{}: expected a version's number, not {}", path, Quote(*text));
}

Result<std::set<uint64_t>> FindKeptVersions(FileSystem& files, const std::string& folder,
                                            VersionName newest) {
  // Lease ages are measured against the newest version, so that both times come from the file
  // server's clock.
  PSCTL_ASSIGN(const FileInfo manifest,
               files.Stat(JoinPath(JoinPath(folder, newest.ToString()), kModelManifestName)));
  PSCTL_ASSIGN(std::set<uint64_t> numbers, ReadPins(files, folder));
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, folder));
  for (const std::string& name : names) {
    const std::optional<uint64_t> number = LeasedNumber(name);
    if (!number) continue;
    PSCTL_ASSIGN(const FileInfo info, files.Stat(JoinPath(folder, name)));
    if (info.kind != FileInfo::Kind::kFile) continue;
    if (manifest.modified - info.modified <= kLeaseNanoseconds) {
      numbers.insert(*number);
    } else {
      // An expired lease protects nothing, even if it cannot be removed.
      static_cast<void>(files.Remove(JoinPath(folder, name)));
    }
  }
  return numbers;
}

Status RemoveOldVersions(const std::vector<VersionName>& versions, size_t keep,
                         const std::set<uint64_t>& kept,
                         const std::function<Result<bool>(VersionName)>& remove) {
  // Going newest first means that every version that is listed meanwhile has its parent.
  bool is_parent = false;  // Whether a delta that stays depends on this version.
  for (size_t i = versions.size(); i-- > 0;) {
    const VersionName name = versions[i];
    bool removed = false;
    if (!is_parent && i + keep < versions.size() && !kept.contains(name.number)) {
      PSCTL_ASSIGN(removed, remove(name));
    }
    is_parent = !removed && name.delta;
  }
  return {};
}

Leases::Leases(FileSystem& files, const Clock& clock, std::string holder)
    : files_(files), clock_(clock), holder_(std::move(holder)) {
  holder_.resize(std::min(holder_.size(), kMaxHolderBytes));
  for (char& c : holder_) c = IsPlainName({&c, 1}) ? c : '_';
}

std::string Leases::NameOf(uint64_t number) const {
  return fmt::format("{:08}.{}{}", number, holder_, kLeaseSuffix);
}

Status Leases::Hold(const std::string& folder, const std::set<uint64_t>& numbers) {
  const bool changed = folder != folder_ || numbers != numbers_;
  if (!changed && (numbers.empty() || clock_.Now() < renewal_time_)) return status_;
  if (folder != folder_ && !numbers_.empty()) ReleaseOthers(folder_, {});
  folder_ = folder;
  numbers_ = numbers;
  status_ = {};
  for (const uint64_t number : numbers) {
    const Status written = Write(number);
    if (written.ok()) continue;
    auto pins = ReadPins(files_, folder);
    if (!pins.ok() || !pins->contains(number)) status_ = written;
  }
  if (changed) ReleaseOthers(folder, numbers);
  renewal_time_ = clock_.Now() + (status_.ok() ? kLeaseRenewalSeconds : kLeaseRetrySeconds);
  return status_;
}

Status Leases::Write(uint64_t number) {
  PSCTL_ASSIGN(const auto file,
               files_.OpenOutput(JoinPath(folder_, NameOf(number)), FileSystem::Mode::kReplace));
  PSCTL_TRY(file->Append("A prediction server is pinned to this version; see psctl-serving(7).\n"));
  PSCTL_TRY(file->Sync());
  return files_.SyncDirectory(folder_);
}

// Failures are ignored, because a lease that stays will expire.
void Leases::ReleaseOthers(const std::string& folder, const std::set<uint64_t>& kept) {
  auto names = files_.List(folder);
  if (!names.ok()) return;
  for (const std::string& name : *names) {
    const std::optional<uint64_t> number = LeasedNumber(name);
    if (number && name == NameOf(*number) && !kept.contains(*number)) {
      static_cast<void>(files_.Remove(JoinPath(folder, name)));
    }
  }
}

}  // namespace psctl
