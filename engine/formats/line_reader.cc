#include "engine/formats/line_reader.h"

#include <algorithm>
#include <cstring>

#include "engine/base/bytes.h"
#include "engine/base/hash.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

constexpr size_t kFirstReadBytes = 4 << 10;
constexpr size_t kReadBytes = 256 << 10;

}  // namespace

Result<LineReader> LineReader::Open(std::unique_ptr<InputFile> stored, const std::string& name,
                                    const std::string& encoding) {
  LineReader reader;
  reader.path_ = name;
  PSCTL_ASSIGN(reader.file_, OpenText(std::move(stored), name, encoding));
  std::string_view start;
  for (bool more = true;
       more && start.size() < kReadBytes && start.find('\n') == std::string_view::npos;) {
    PSCTL_ASSIGN(more, reader.Refill());
    start = {reader.buffer_.data(), reader.end_};
  }
  const bool has_newline = start.find('\n') != std::string_view::npos;
  if (!has_newline && start.find('\r') < start.size() - 1) reader.ending_ = '\r';
  return reader;
}

Result<bool> LineReader::Refill() {
  if (file_ == nullptr) return false;
  ExtendExcerpt(buffer_offset_ + begin_);
  dropped_line_ = mark();
  line_ = {};
  // The read size grows with the amount read, so that a small file needs only a small buffer.
  const size_t wanted = std::clamp<uint64_t>(buffer_offset_ + end_, kFirstReadBytes, kReadBytes);
  AtLeast(end_ - begin_ + wanted, &buffer_);
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  buffer_offset_ += begin_;
  end_ -= std::exchange(begin_, 0);
  auto read = file_->Read(buffer_.data() + end_, wanted);
  if (read.status().code() == Status::Code::kBadData) return read.status().At(Place(number_ + 1));
  PSCTL_TRY(read.status());
  end_ += *read;
  return *read > 0;
}

Result<bool> LineReader::Next() {
  size_t length = 0;  // How much unread text is known to have no line ending.
  bool ended = false;
  while (!ended) {
    const std::string_view unread(buffer_.data() + begin_, end_ - begin_);
    length = std::min(unread.find(ending_, length), unread.size());
    ended = length < unread.size();
    if (length > kMaxLineBytes) {
      return BadData("{}: the line is longer than the limit of {}", Place(number_ + 1),
                     HumanBytes(kMaxLineBytes));
    }
    if (ended) break;
    PSCTL_ASSIGN(const bool more, Refill());
    if (!more && length == 0) return false;
    if (!more) break;
  }
  line_ = {buffer_.data() + begin_, length};
  begin_ += length + (ended ? 1 : 0);
  while (line_.ends_with('\r')) line_.remove_suffix(1);
  ++number_;
  ended_ = ended;
  dropped_line_.reset();
  if (line_.find('\0') != std::string_view::npos) {
    return BadRow("{}: a NUL byte; this is not text, or is UTF-16 without a byte order mark",
                  Place(number_));
  }
  return true;
}

Result<std::string_view> LineReader::Peek(size_t bytes) {
  for (bool more = file_ != nullptr; more && end_ - begin_ < bytes;) {
    // Refill keeps only unread text, so temporarily count the current line as unread.
    const size_t length = line_.size();
    const auto taken = static_cast<size_t>(buffer_.data() + begin_ - line_.data());
    begin_ -= taken;
    const Result<bool> read = Refill();
    line_ = {buffer_.data(), length};
    begin_ = taken;
    dropped_line_.reset();
    PSCTL_ASSIGN(more, read);
  }
  bytes = std::min(bytes, end_ - begin_);
  peeked_offset_ = std::max(peeked_offset_, buffer_offset_ + begin_ + bytes);
  return std::string_view(buffer_.data() + begin_, bytes);
}

LineReader LineReader::NewExcerpt() const {
  LineReader excerpt;
  excerpt.path_ = path_;
  excerpt.ending_ = ending_;
  return excerpt;
}

void LineReader::BeginExcerpt(LineReader* excerpt) {
  excerpt_ = excerpt;
  excerpt->buffer_offset_ = buffer_offset_ + begin_;
  excerpt->end_ = 0;
  excerpt->lines_before_ = number_;
}

void LineReader::ExtendExcerpt(uint64_t offset) {
  if (excerpt_ == nullptr) return;
  const uint64_t from = excerpt_->buffer_offset_ + excerpt_->end_;
  if (offset <= from) return;
  char* text = AtLeast(offset - excerpt_->buffer_offset_, &excerpt_->buffer_);
  std::memcpy(text + excerpt_->end_, buffer_.data() + (from - buffer_offset_), offset - from);
  excerpt_->end_ += offset - from;
}

void LineReader::EndExcerpt() {
  ExtendExcerpt(std::max(buffer_offset_ + begin_, peeked_offset_));
  excerpt_ = nullptr;
}

void LineReader::Rewind() {
  begin_ = 0;
  number_ = lines_before_;
}

LineMark LineReader::mark() const {
  if (number_ == 0) return {};
  if (dropped_line_) return *dropped_line_;
  return {number_, buffer_offset_ + (line_.data() - buffer_.data()), Hash(line_)};
}

uint64_t LineReader::stored_bytes_read() const {
  const auto decoded = static_cast<double>(buffer_offset_ + end_);
  const auto used = static_cast<double>(buffer_offset_ + begin_);
  if (decoded == 0) return 0;
  return static_cast<uint64_t>(static_cast<double>(file_->stored_bytes_read()) * used / decoded);
}

Status LineReader::MoveTo(const LineMark& mark) {
  const uint64_t buffered_end = buffer_offset_ + end_;
  if (mark.number > number_ && mark.offset >= buffer_offset_ + begin_) {
    if (mark.offset > buffered_end) {
      PSCTL_TRY(file_->Skip(mark.offset - buffered_end).At(path_));
      buffer_offset_ = mark.offset - end_;
    }
    dropped_line_ = LineMark();
    begin_ = mark.offset - buffer_offset_;
    number_ = mark.number - 1;
    // The marked line may be a bad row that was skipped.
    const Status read = Next().status();
    if (read.code() != Status::Code::kBadRow) PSCTL_TRY(read);
  }
  if (this->mark() == mark) return {};
  return InvalidArgument("{}: the file has changed before this line, where training left off",
                         Place(mark.number));
}

}  // namespace psctl
