#include "engine/base/reopening_file.h"

#include <algorithm>

namespace psctl {
namespace {

class ReopeningFile final : public InputFile {
 public:
  ReopeningFile(FileSystem& files, std::string path, FileInfo info, size_t buffer_bytes)
      : files_(files), path_(std::move(path)), info_(info), buffer_bytes_(buffer_bytes) {}

  Result<size_t> Read(char* to, size_t size) override {
    size_t total = TakeBuffered(to, size);
    if (total == size) return total;
    PSCTL_ASSIGN(const auto file, files_.OpenInput(path_));
    if (size - total >= buffer_bytes_) {
      PSCTL_ASSIGN(const size_t read, file->ReadAt(position_, to + total, size - total));
      position_ += read;
      total += read;
    }
    PSCTL_TRY(Fill(*file));
    return total + TakeBuffered(to + total, size - total);
  }

  Status Skip(uint64_t bytes) override {
    position_ += bytes;
    unread_.remove_prefix(std::min<uint64_t>(bytes, unread_.size()));
    return {};
  }

  Result<FileInfo> Stat() override { return info_; }

  // Buffers the bytes at the read position. REQUIRES: none are buffered.
  Status Fill(InputFile& file) {
    buffer_.resize(std::min<uint64_t>(buffer_bytes_, info_.bytes));
    PSCTL_ASSIGN(const size_t read, file.ReadAt(position_, buffer_.data(), buffer_.size()));
    unread_ = {buffer_.data(), read};
    return {};
  }

 private:
  size_t TakeBuffered(char* to, size_t size) {
    const size_t taken = unread_.copy(to, size);
    unread_.remove_prefix(taken);
    position_ += taken;
    return taken;
  }

  FileSystem& files_;
  const std::string path_;
  const FileInfo info_;
  const size_t buffer_bytes_;
  uint64_t position_ = 0;
  std::string buffer_;
  std::string_view unread_;  // The part of buffer_ from position_ on.
};

}  // namespace

Result<std::unique_ptr<InputFile>> OpenReopeningFile(FileSystem& files, const std::string& path,
                                                     size_t buffer_bytes) {
  PSCTL_ASSIGN(const auto opened, files.OpenInput(path));
  PSCTL_ASSIGN(const FileInfo info, opened->Stat());
  auto file = std::make_unique<ReopeningFile>(files, path, info, buffer_bytes);
  PSCTL_TRY(file->Fill(*opened));
  return std::unique_ptr<InputFile>(std::move(file));
}

}  // namespace psctl
