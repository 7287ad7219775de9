// The container of every binary file that psctl stores: a magic string, a version, and a series of
// tagged, checksummed records. man/psctl-formats.5.md gives the layout.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/file_system.h"

namespace psctl {

inline constexpr size_t kMaxRecordBytes = size_t{256} << 20;

struct FileType {
  std::string_view magic;  // Eight bytes.
  uint32_t version;        // Writers use this one; readers accept 1 up to it.
  std::string_view name;   // For messages.
};

// Identifies a whole file, so that a manifest can tell if one was cut short or swapped.
struct FileSeal {
  uint64_t bytes = 0;
  uint64_t digest = 0;

  bool operator==(const FileSeal&) const = default;
};

class RecordWriter {
 public:
  static Result<RecordWriter> Create(FileSystem& files, const std::string& path, FileType type);

  // REQUIRES: payload.size() <= kMaxRecordBytes
  Status Add(uint32_t tag, std::string_view payload);

  // Writes what is buffered and syncs the file. Without it, the file is incomplete.
  Result<FileSeal> Finish();

 private:
  RecordWriter() = default;

  std::unique_ptr<OutputFile> file_;
  std::string buffer_;
  FileSeal seal_;
};

// Damage of any kind, a missing file included, is kCorruption. A version from a later release is
// kFailed.
class RecordReader {
 public:
  // If `expected` is given, the file must be the one that it was taken from.
  static Result<RecordReader> Open(FileSystem& files, const std::string& path, FileType type,
                                   std::optional<FileSeal> expected = std::nullopt);

  // Whether all records have been passed.
  bool done() const { return !has_record_; }

  // The tag of the next record. REQUIRES: !done()
  uint32_t tag() const { return tag_; }

  // Returns the next record's verified payload, aligned to 8 bytes and valid until the next call.
  Result<std::string_view> Read() { return Read(&payload_); }

  // The same, but the payload lies in `buffer`, and so outlasts the next call.
  Result<std::string_view> Read(std::vector<uint64_t>* buffer);

  // Passes the next record without reading it. REQUIRES: !done()
  Status Skip();

  // A kCorruption status that names this file.
  Status Damaged(std::string_view cause) const;

 private:
  RecordReader() = default;
  Status ReadExactly(char* to, size_t size);
  Status Advance();

  std::unique_ptr<InputFile> file_;
  std::string path_;
  std::optional<FileSeal> expected_;
  uint64_t file_bytes_ = 0;
  FileSeal seen_;  // Up to the end of the next record.
  bool has_record_ = false;
  uint32_t tag_ = 0;
  uint32_t length_ = 0;
  uint64_t checksum_ = 0;
  std::vector<uint64_t> payload_;
};

}  // namespace psctl
