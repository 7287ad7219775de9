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
inline constexpr size_t kRecordHeaderBytes = 16;

struct FileType {
  std::string_view magic;  // Eight bytes.
  uint32_t version;        // Writers use this version; readers accept 1 up to this version.
  std::string_view name;   // For messages.
};

// The size and digest of a whole file. A manifest stores them to detect a truncated or replaced
// file.
struct FileDigest {
  uint64_t bytes = 0;
  uint64_t digest = 0;

  bool operator==(const FileDigest&) const = default;
};

class RecordWriter {
 public:
  static Result<RecordWriter> Create(FileSystem& files, const std::string& path, FileType type);

  // REQUIRES: payload.size() <= kMaxRecordBytes
  Status Add(uint32_t tag, std::string_view payload);

  // Flushes the buffer and syncs the file. The file is incomplete until this succeeds.
  Result<FileDigest> Finish();

 private:
  RecordWriter() = default;

  std::unique_ptr<OutputFile> file_;
  std::string buffer_;
  FileDigest seal_;
};

// Reads a record file. Any damage, including a missing file, fails with kCorruption. A format
// version from a later release fails with kFailed.
class RecordReader {
 public:
  // Where a record's payload is in the file, and its checksum: Hash(payload, tag).
  struct Place {
    uint64_t offset;
    uint32_t bytes;
    uint64_t checksum;
  };

  // If `expected` is given, the file must match that seal. The size is checked here, and the digest
  // on reaching the end of the file.
  static Result<RecordReader> Open(FileSystem& files, const std::string& path, FileType type,
                                   std::optional<FileDigest> expected = std::nullopt);

  // The same, for the result of opening `path` in some other way.
  static Result<RecordReader> Open(Result<std::unique_ptr<InputFile>> file, const std::string& path,
                                   FileType type, std::optional<FileDigest> expected);

  const std::string& path() const { return path_; }

  // For a caller that reads payloads by their places. It must leave the read position alone.
  InputFile& file() { return *file_; }

  // Whether all records have been read or skipped.
  bool done() const { return !has_record_; }

  // The tag of the next record. REQUIRES: !done()
  uint32_t tag() const { return tag_; }
  // The place of the next record. REQUIRES: !done()
  Place place() const { return {seen_.bytes - length_, length_, checksum_}; }

  // Returns the next record's verified payload, aligned to 8 bytes and valid until the next call.
  Result<std::string_view> Read() { return Read(&payload_); }

  // Like Read(), but stores the payload in `buffer`, so that it stays valid after the next call.
  Result<std::string_view> Read(std::vector<uint64_t>* buffer);

  // The two halves of Read, so that another thread can compute the checksum. Verify takes the
  // record's tag and place, and is thread-safe.
  Result<std::string_view> ReadUnverified(std::vector<uint64_t>* buffer);
  Status Verify(uint32_t tag, const Place& place, std::string_view payload) const;

  // Skips the next record without reading its payload. REQUIRES: !done()
  Status Skip();

  // Where the next record begins, or the file's size.
  uint64_t offset() const { return seen_.bytes - (done() ? 0 : kRecordHeaderBytes + length_); }

  // Skips to the record at `offset`, which an earlier reader of the file has given. The file's
  // digest is then not checked. REQUIRES: offset >= offset()
  Status SkipTo(uint64_t offset);

  // A kCorruption status that names this file.
  Status Damaged(std::string_view cause) const;

 private:
  RecordReader() = default;
  Status ReadExactly(char* to, size_t size);
  Result<std::string_view> ReadPayload(std::vector<uint64_t>* buffer);
  Status Advance();

  std::unique_ptr<InputFile> file_;
  std::string path_;
  std::optional<FileDigest> expected_;
  uint64_t file_bytes_ = 0;
  FileDigest seen_;  // The seal of the file up to the end of the next record.
  bool has_record_ = false;
  uint32_t tag_ = 0;
  uint32_t length_ = 0;
  uint64_t checksum_ = 0;
  std::vector<uint64_t> payload_;
};

}  // namespace psctl
