#include "engine/checkpoint/scrubber.h"

#include <algorithm>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

// What opening a file, and what reading a record, count as.
constexpr int64_t kBytesToOpen = 64 << 10;
constexpr int64_t kBytesToRead = 1 << 10;
constexpr std::chrono::milliseconds kPauseInRound(500);
constexpr std::chrono::minutes kPauseAfterRound(1);

// Verifies records from `*offset` on, until `*budget` is used up. Returns whether the file has
// ended.
Result<bool> VerifyRecords(FileSystem& files, const ListedFile& listed, uint64_t* offset,
                           int64_t* budget) {
  PSCTL_ASSIGN(RecordReader reader,
               RecordReader::Open(files, listed.path, listed.type, listed.seal));
  if (*offset > 0) PSCTL_TRY(reader.SkipTo(*offset));
  while (!reader.done() && *budget > 0) {
    PSCTL_ASSIGN(const std::string_view record, reader.Read());
    *budget -= kBytesToRead + static_cast<int64_t>(record.size());
  }
  *offset = reader.offset();
  return reader.done();
}

}  // namespace

Scrubber::Scrubber(FileSystem& files)
    : files_(files), thread_([this](const std::stop_token& stop) {
        for (std::chrono::milliseconds pause = 10 * kPauseInRound;
             SleepUnlessStopped(stop, pause);) {
          const MutexLock lock(mutex_);
          pause = !listed_.empty() && VerifySome(kFewBytes) ? kPauseAfterRound : kPauseInRound;
        }
      }) {}

void Scrubber::Watch(std::vector<ListedFile> listed) {
  const MutexLock lock(mutex_);
  const auto same = std::ranges::find_if(listed, [this](const ListedFile& each) {
    mutex_.AssumeHeld();
    return file_ < listed_.size() && each.seal && each.seal == listed_[file_].seal;
  });
  if (same == listed.end()) offset_ = 0;
  file_ = same == listed.end() ? 0 : same - listed.begin();
  listed_ = std::move(listed);
  damage_ = {};
}

void Scrubber::WatchAlso(const std::vector<ListedFile>& listed) {
  const MutexLock lock(mutex_);
  AppendAll(listed, &listed_);
}

Status Scrubber::Check(int64_t bytes) {
  const MutexLock lock(mutex_);
  VerifySome(bytes);
  return damage_;
}

bool Scrubber::VerifySome(int64_t budget) {
  bool wrapped = false;
  // A file that is half read comes again at the end, for its first half.
  const size_t most = listed_.size() + (offset_ > 0 ? 1 : 0);
  for (size_t opened = 0; damage_.ok() && budget > 0 && opened < most; ++opened) {
    auto ended = VerifyRecords(files_, listed_[file_], &offset_, &budget);
    if (ended.status().code() == Status::Code::kCorruption) damage_ = ended.status();
    if (ended.ok() && !*ended) break;
    budget -= kBytesToOpen;
    offset_ = 0;
    file_ = (file_ + 1) % listed_.size();
    wrapped = wrapped || file_ == 0;
  }
  return wrapped;
}

}  // namespace psctl
