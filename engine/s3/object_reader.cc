#include "engine/s3/object_reader.h"

#include <algorithm>
#include <future>
#include <list>

namespace psctl {
namespace {

// The first request is small, because many files are only looked at, or are opened long before
// they are read.
constexpr size_t kFirstFetchBytes = 32 << 10;
constexpr size_t kFetchGrowth = 8;
constexpr size_t kMaxSequentialFetchBytes = 4 << 20;

// Together these bound the memory of ReadAt.
constexpr size_t kMaxRandomFetchBytes = 1 << 20;
constexpr size_t kMaxCursors = 128;

// One run of reads that follow one another, and the bytes that were fetched for it.
class Cursor {
 public:
  enum class Prefetch { kNo, kInBackground };

  Cursor(S3Object& object, size_t max_fetch_bytes, Prefetch prefetch)
      : object_(object), max_fetch_bytes_(max_fetch_bytes), prefetch_(prefetch) {}

  bool Reaches(uint64_t offset) const { return offset >= begin_ && offset <= end(); }

  Result<size_t> Read(uint64_t offset, char* to, size_t size) {
    const uint64_t object_bytes = object_.info().bytes;
    size_t total = 0;
    while (total < size && offset + total < object_bytes) {
      const uint64_t at = offset + total;
      if (at < begin_ || at >= end()) PSCTL_TRY(MoveTo(at, size - total));
      total += bytes_.copy(to + total, size - total, at - begin_);
    }
    // A reader of many files may keep the finished ones open.
    if (offset + total >= object_bytes) std::string().swap(bytes_);
    return total;
  }

 private:
  uint64_t end() const { return begin_ + bytes_.size(); }

  Result<std::string> Fetch(uint64_t offset, size_t size) const {
    std::string bytes(std::min<uint64_t>(size, object_.info().bytes - offset), '\0');
    PSCTL_TRY(object_.Fetch(offset, bytes));
    return bytes;
  }

  Status MoveTo(uint64_t offset, size_t wanted) {
    const bool follows = offset == end();
    const size_t grown = follows ? bytes_.size() * kFetchGrowth : 0;
    const size_t size = std::clamp(std::max(wanted, grown), kFirstFetchBytes, max_fetch_bytes_);
    std::future<Result<std::string>> next = std::move(next_);
    PSCTL_ASSIGN(bytes_, follows && next.valid() ? next.get() : Fetch(offset, size));
    begin_ = offset;
    if (prefetch_ == Prefetch::kInBackground && bytes_.size() == max_fetch_bytes_ &&
        end() < object_.info().bytes) {
      next_ = std::async(std::launch::async, &Cursor::Fetch, this, end(), max_fetch_bytes_);
    }
    return {};
  }

  S3Object& object_;
  const size_t max_fetch_bytes_;
  const Prefetch prefetch_;
  uint64_t begin_ = 0;
  std::string bytes_;
  std::future<Result<std::string>> next_;  // The bytes that follow bytes_.
};

class ObjectReader final : public InputFile {
 public:
  explicit ObjectReader(std::shared_ptr<S3Object> object)
      : object_(std::move(object)),
        sequential_(*object_, kMaxSequentialFetchBytes, Cursor::Prefetch::kInBackground) {}

  Result<size_t> Read(char* to, size_t size) override {
    PSCTL_ASSIGN(const size_t read, copy_ != nullptr ? copy_->ReadAt(position_, to, size)
                                                     : sequential_.Read(position_, to, size));
    position_ += read;
    return read;
  }

  Status Skip(uint64_t bytes) override {
    position_ += bytes;
    return {};
  }

  Result<size_t> ReadAt(uint64_t offset, char* to, size_t size) override {
    if (copy_ != nullptr) return copy_->ReadAt(offset, to, size);
    const auto found = std::find_if(cursors_.begin(), cursors_.end(),
                                    [offset](const Cursor& each) { return each.Reaches(offset); });
    if (found != cursors_.end()) {
      cursors_.splice(cursors_.begin(), cursors_, found);
    } else {
      if (cursors_.size() == kMaxCursors) cursors_.pop_back();
      cursors_.emplace_front(*object_, kMaxRandomFetchBytes, Cursor::Prefetch::kNo);
    }
    return cursors_.front().Read(offset, to, size);
  }

  Result<std::unique_ptr<MappedFile>> Map() override {
    if (copy_ == nullptr) {
      ObjectReader whole(object_);
      PSCTL_ASSIGN(copy_, CopyToTemporaryFile("", whole));
    }
    return copy_->Map();
  }

  Result<FileInfo> Stat() override { return object_->info(); }

 private:
  const std::shared_ptr<S3Object> object_;
  uint64_t position_ = 0;
  Cursor sequential_;
  std::list<Cursor> cursors_;        // For ReadAt. The one that was used last is first.
  std::unique_ptr<InputFile> copy_;  // Made by Map. All later reads use it.
};

}  // namespace

std::unique_ptr<InputFile> NewObjectReader(std::unique_ptr<S3Object> object) {
  return std::make_unique<ObjectReader>(std::move(object));
}

}  // namespace psctl
