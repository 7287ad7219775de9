#include "engine/base/record_file.h"

#include <array>

#include "engine/base/bytes.h"
#include "engine/base/hash.h"

namespace psctl {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

struct FileHeader {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t inverted_version;  // Distinguishes a corrupt version number from a later version.
};

struct RecordHeader {
  uint32_t length;
  uint32_t tag;
  uint64_t checksum;  // Hash of the payload, seeded with the tag.
};
static_assert(sizeof(RecordHeader) == kRecordHeaderBytes);

template <typename Header>
void Account(const Header& header, size_t payload_bytes, FileDigest* seal) {
  seal->digest = Hash(AsBytes(std::span(&header, 1)), seal->digest);
  seal->bytes += sizeof header + payload_bytes;
}

}  // namespace

Result<RecordWriter> RecordWriter::Create(FileSystem& files, const std::string& path,
                                          FileType type) {
  RecordWriter writer;
  PSCTL_ASSIGN(writer.file_, files.OpenOutput(path, FileSystem::Mode::kReplace));
  FileHeader header = {{}, type.version, ~type.version};
  type.magic.copy(header.magic.data(), header.magic.size());
  writer.buffer_ = AsBytes(std::span(&header, 1));
  Account(header, 0, &writer.seal_);
  return writer;
}

Status RecordWriter::Add(uint32_t tag, std::string_view payload) {
  PSCTL_CHECK(payload.size() <= kMaxRecordBytes);
  const RecordHeader header = {static_cast<uint32_t>(payload.size()), tag, Hash(payload, tag)};
  Account(header, payload.size(), &seal_);
  buffer_ += AsBytes(std::span(&header, 1));
  if (buffer_.size() + payload.size() < kBufferBytes) {
    buffer_ += payload;
    return {};
  }
  PSCTL_TRY(file_->Append(buffer_));
  buffer_.clear();
  return file_->Append(payload);
}

Result<FileDigest> RecordWriter::Finish() {
  PSCTL_TRY(file_->Append(buffer_));
  buffer_.clear();
  PSCTL_TRY(file_->Sync());
  return seal_;
}

Result<RecordReader> RecordReader::Open(FileSystem& files, const std::string& path, FileType type,
                                        std::optional<FileDigest> expected) {
  return Open(files.OpenInput(path), path, type, expected);
}

Result<RecordReader> RecordReader::Open(Result<std::unique_ptr<InputFile>> file,
                                        const std::string& path, FileType type,
                                        std::optional<FileDigest> expected) {
  RecordReader reader;
  reader.path_ = path;
  reader.expected_ = expected;
  if (file.status().code() == Status::Code::kNotFound) return reader.Damaged("it is missing");
  PSCTL_ASSIGN(reader.file_, std::move(file));
  PSCTL_ASSIGN(const FileInfo info, reader.file_->Stat());
  reader.file_bytes_ = info.bytes;
  if (expected && expected->bytes != reader.file_bytes_) {
    return reader.Damaged(
        fmt::format("it has {} bytes instead of {}", reader.file_bytes_, expected->bytes));
  }

  FileHeader header = {};
  PSCTL_TRY(reader.ReadExactly(reinterpret_cast<char*>(&header), sizeof header));
  if (AsBytes(header.magic) != type.magic || header.version != ~header.inverted_version ||
      header.version == 0) {
    return reader.Damaged(fmt::format("it does not begin like a {}", type.name));
  }
  if (header.version > type.version) {
    return Failed("{}: this {} has format version {}, and this psctl reads up to {}; upgrade psctl",
                  path, type.name, header.version, type.version);
  }
  Account(header, 0, &reader.seen_);
  PSCTL_TRY(reader.Advance());
  return reader;
}

Result<std::string_view> RecordReader::ReadPayload(std::vector<uint64_t>* buffer) {
  if (done()) return Damaged("a record is missing");
  char* data = reinterpret_cast<char*>(AtLeast(length_ / sizeof(uint64_t) + 1, buffer));
  PSCTL_TRY(ReadExactly(data, length_));
  return std::string_view(data, length_);
}

Result<std::string_view> RecordReader::Read(std::vector<uint64_t>* buffer) {
  PSCTL_ASSIGN(const std::string_view payload, ReadPayload(buffer));
  PSCTL_TRY(Verify(tag_, place(), payload));
  PSCTL_TRY(Advance());
  return payload;
}

Result<std::string_view> RecordReader::ReadUnverified(std::vector<uint64_t>* buffer) {
  PSCTL_ASSIGN(const std::string_view payload, ReadPayload(buffer));
  PSCTL_TRY(Advance());
  return payload;
}

Status RecordReader::Verify(uint32_t tag, const Place& place, std::string_view payload) const {
  if (Hash(payload, tag) == place.checksum) return {};
  return Damaged(
      fmt::format("wrong checksum for the record at byte {}", place.offset - sizeof(RecordHeader)));
}

Status RecordReader::Skip() {
  PSCTL_TRY(file_->Skip(length_));
  return Advance();
}

Status RecordReader::SkipTo(uint64_t offset) {
  if (offset < seen_.bytes) return {};
  PSCTL_TRY(file_->Skip(offset - seen_.bytes + length_));
  seen_.bytes = offset;
  expected_.reset();
  return Advance();
}

Status RecordReader::Damaged(std::string_view cause) const {
  return Corruption("{}: damaged: {}", path_, cause);
}

Status RecordReader::ReadExactly(char* to, size_t size) {
  PSCTL_ASSIGN(const size_t read, file_->Read(to, size));
  return read == size ? Status() : Damaged("it is cut short");
}

Status RecordReader::Advance() {
  has_record_ = seen_.bytes < file_bytes_;
  if (!has_record_) {
    return expected_ && seen_ != *expected_ ? Damaged("it does not match the manifest") : Status();
  }
  RecordHeader header = {};
  PSCTL_TRY(ReadExactly(reinterpret_cast<char*>(&header), sizeof header));
  const uint64_t start = seen_.bytes;
  Account(header, header.length, &seen_);
  if (header.length > kMaxRecordBytes || seen_.bytes > file_bytes_) {
    return Damaged(fmt::format("the record at byte {} runs past the end", start));
  }
  tag_ = header.tag;
  length_ = header.length;
  checksum_ = header.checksum;
  return {};
}

}  // namespace psctl
