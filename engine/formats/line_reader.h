#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/formats/text_file.h"

namespace psctl {

// Identifies the last line that was read from a file. It is enough to resume after that line, and
// to notice an edit that has moved or changed the line.
struct LineMark {
  uint64_t number = 0;  // 0 before the first line.
  uint64_t offset = 0;  // The start of the line, in decoded bytes.
  uint64_t hash = 0;

  bool operator==(const LineMark&) const = default;
};

// Streams the lines of a text file. Lines end in LF or CRLF, or in CR if the file's first block has
// no LF.
class LineReader {
 public:
  static constexpr size_t kMaxLineBytes = 16 << 20;

  // The arguments are as for OpenText.
  static Result<LineReader> Open(std::unique_ptr<InputFile> stored, const std::string& name,
                                 const std::string& encoding = "");

  const std::string& name() const { return path_; }

  // start() is the text that has been buffered so far, which includes the whole first line unless
  // that is very long. after_start() reads the rest of the file. REQUIRES: Next has not been
  // called.
  std::string_view start() const { return {buffer_.data(), end_}; }
  InputFile& after_start() { return *file_; }

  // Moves to the next line, or returns false at the end of the file. A line that contains a NUL
  // byte fails with kBadRow.
  Result<bool> Next();

  // Returns up to `bytes` of the text after the current line, without advancing. Invalidates
  // earlier results of line(). REQUIRES: the last call of Next returned a line.
  Result<std::string_view> Peek(size_t bytes);

  // The character that ends lines.
  char ending() const { return ending_; }

  // The current line, without its line ending. Valid until the reader advances.
  std::string_view line() const { return line_; }
  uint64_t number() const { return number_; }

  // False for a last line that has no ending.
  bool ended() const { return ended_; }

  LineMark mark() const;

  // Estimates how many stored (possibly compressed) bytes precede the next line.
  uint64_t stored_bytes_read() const;

  // Moves to the marked line, and fails if it is not there. REQUIRES: mark.number >= number()
  Status MoveTo(const LineMark& mark);

  // An excerpt is a reader of a copy of some lines, which has their numbers and marks, and can peek
  // as far as this reader did. It is for use on another thread. BeginExcerpt empties `excerpt`,
  // which then gets the lines that are read until EndExcerpt. Rewind moves an excerpt to its start.
  LineReader NewExcerpt() const;
  void BeginExcerpt(LineReader* excerpt);
  uint64_t excerpt_bytes() const { return buffer_offset_ + begin_ - excerpt_->buffer_offset_; }
  void EndExcerpt();
  void Rewind();

  // "path:number"
  std::string Place(uint64_t number) const { return fmt::format("{}:{}", path_, number); }

 private:
  LineReader() = default;

  // Appends more text to the unread part of the buffer. Returns false at the end of the file.
  Result<bool> Refill();

  // Adds what it lacks of the text before `offset` to the excerpt, if there is one.
  void ExtendExcerpt(uint64_t offset);

  std::unique_ptr<TextFile> file_;  // Null in an excerpt.
  std::string path_;
  std::vector<char> buffer_;
  size_t begin_ = 0;  // The start of the unread text.
  size_t end_ = 0;
  uint64_t buffer_offset_ = 0;
  char ending_ = '\n';
  std::string_view line_;
  uint64_t number_ = 0;
  bool ended_ = true;
  // The last line's mark, once that line has left the buffer.
  std::optional<LineMark> dropped_line_;

  LineReader* excerpt_ = nullptr;
  uint64_t peeked_offset_ = 0;  // The end of the text that Peek has returned.
  uint64_t lines_before_ = 0;   // In an excerpt.
};

}  // namespace psctl
