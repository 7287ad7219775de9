#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "engine/base/bytes.h"
#include "engine/base/file_system.h"
#include "engine/base/posix_command.h"

namespace psctl {
namespace {

bool IsAbsence(int error) { return error == ENOENT || error == ENOTDIR; }

FileInfo Describe(const struct stat& info) {
  constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;
  const uint32_t permissions = info.st_mode & ALLPERMS;
  if (S_ISDIR(info.st_mode)) return {FileInfo::Kind::kDirectory, 0, 0, permissions};
  if (!S_ISREG(info.st_mode)) return {FileInfo::Kind::kStream, 0, 0, permissions};
  return {FileInfo::Kind::kFile, static_cast<uint64_t>(info.st_size),
          info.st_mtim.tv_sec * kNanosecondsPerSecond + info.st_mtim.tv_nsec, permissions};
}

Status SystemError(const std::string& path, const char* action) {
  const int error = errno;
  return {IsAbsence(error) ? Status::Code::kNotFound : Status::Code::kIoError,
          fmt::format("{}: cannot {}: {}", path, action, std::generic_category().message(error))};
}

class PosixMapping final : public MappedFile {
 public:
  PosixMapping(void* memory, size_t size) : memory_(memory), size_(size) {}
  PosixMapping(const PosixMapping&) = delete;
  PosixMapping& operator=(const PosixMapping&) = delete;
  ~PosixMapping() override { munmap(memory_, size_); }

  std::string_view bytes() const override { return {static_cast<const char*>(memory_), size_}; }

  void WillRead(size_t offset, size_t size) const override {
    // Linux fetches no more than the disk's read-ahead for one call, which is often this much.
    constexpr size_t kPieceBytes = 128 << 10;
    for (size_t done = 0; done < size; done += kPieceBytes) {
      Advise(offset + done, std::min(kPieceBytes, size - done), MADV_WILLNEED);
    }
  }

  void Release(size_t offset, size_t size) const override {
    // Reading one page may have mapped its neighbours too, up to the bounds of a huge page.
    constexpr size_t kHugePageBytes = 2 << 20;
    const size_t first = offset - offset % kHugePageBytes;
    Advise(first, std::min(RoundUp(offset + size, kHugePageBytes), size_) - first, MADV_DONTNEED);
  }

 private:
  void Advise(size_t offset, size_t size, int advice) const {
    const size_t excess = offset % sysconf(_SC_PAGESIZE);
    madvise(static_cast<char*>(memory_) + offset - excess, size + excess, advice);
  }

  void* const memory_;
  const size_t size_;
};

class PosixFile final : public LockedFile, public ScratchFile {
 public:
  static Result<std::unique_ptr<PosixFile>> OpenUnnamed(const std::string& directory) {
    std::string path = directory + "/psctl-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) return SystemError(directory, "create a file");
    auto file = std::make_unique<PosixFile>(descriptor, "a temporary file in " + directory);
    if (unlink(path.c_str()) != 0) return SystemError(path, "remove");
    return file;
  }

  static Result<std::unique_ptr<PosixFile>> Open(const std::string& path, int flags) {
    const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
    if (descriptor < 0) return SystemError(path, (flags & O_CREAT) != 0 ? "create" : "open");
    return std::make_unique<PosixFile>(descriptor, path);
  }

  PosixFile(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override { close(descriptor_); }

  Result<size_t> Read(char* to, size_t size) override {
    size_t total = 0;
    while (total < size) {
      const ssize_t count = read(descriptor_, to + total, size - total);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return SystemError(path_, "read");
      if (count > 0) total += count;
    }
    return total;
  }

  Result<size_t> ReadAt(uint64_t offset, char* to, size_t size) override {
    size_t total = 0;
    while (total < size) {
      const ssize_t count =
          pread(descriptor_, to + total, size - total, static_cast<off_t>(offset + total));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return SystemError(path_, "read");
      if (count > 0) total += count;
    }
    return total;
  }

  Status Read(uint64_t offset, char* to, size_t size) override {
    PSCTL_ASSIGN(const size_t read, ReadAt(offset, to, size));
    return read == size ? Status() : IoError("{}: it has been cut short", path_);
  }

  bool ReadIfCached(uint64_t offset, char* to, size_t size) override {
    const iovec buffer = {to, size};
    return preadv2(descriptor_, &buffer, 1, static_cast<off_t>(offset), RWF_NOWAIT) ==
           static_cast<ssize_t>(size);
  }

  void WillRead(uint64_t offset, size_t size) override {
    posix_fadvise(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                  POSIX_FADV_WILLNEED);
  }

  Status Write(uint64_t offset, std::string_view bytes) override {
    for (size_t total = 0; total < bytes.size();) {
      const ssize_t count = pwrite(descriptor_, bytes.data() + total, bytes.size() - total,
                                   static_cast<off_t>(offset + total));
      if (count < 0 && errno != EINTR) return SystemError(path_, "write");
      if (count > 0) total += count;
    }
    return {};
  }

  // Without this, the system would read the neighbours of each range too.
  void ExpectRandomReads() const { posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM); }

  Result<std::unique_ptr<MappedFile>> Map() override {
    PSCTL_ASSIGN(const FileInfo info, Stat());
    void* memory = mmap(nullptr, info.bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
    if (memory == MAP_FAILED) return SystemError(path_, "map");
    madvise(memory, info.bytes, MADV_RANDOM);
    return std::unique_ptr<MappedFile>(std::make_unique<PosixMapping>(memory, info.bytes));
  }

  Status Skip(uint64_t bytes) override {
    if (lseek(descriptor_, static_cast<off_t>(bytes), SEEK_CUR) < 0) {
      return SystemError(path_, "seek");
    }
    return {};
  }

  Result<FileInfo> Stat() override {
    struct stat info = {};
    if (fstat(descriptor_, &info) != 0) return SystemError(path_, "examine");
    return Describe(info);
  }

  Status Append(std::string_view bytes) override {
    constexpr size_t kWriteBehindBytes = 8 << 20;
    unsent_bytes_ += bytes.size();
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return SystemError(path_, "write");
      if (count > 0) bytes.remove_prefix(count);
    }
    // Start writeback early, so that it overlaps with further writes and a later Sync is short.
    if (unsent_bytes_ >= kWriteBehindBytes) {
      unsent_bytes_ = 0;
      sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return {};
  }

  Status Truncate(uint64_t bytes) override {
    if (ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0) return {};
    return SystemError(path_, "truncate");
  }

  Status Sync() override { return fsync(descriptor_) == 0 ? Status() : SystemError(path_, "sync"); }

  Result<bool> IsAtItsPath() override {
    struct stat named = {};
    if (stat(path_.c_str(), &named) != 0) {
      if (IsAbsence(errno)) return false;
      return SystemError(path_, "examine");
    }
    struct stat held = {};
    if (fstat(descriptor_, &held) != 0) return SystemError(path_, "examine");
    return named.st_dev == held.st_dev && named.st_ino == held.st_ino;
  }

  // flock, unlike fcntl, also excludes a second holder in this process.
  Status Lock() {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return {};
    // Linux's SMB client reports EACCES when another process holds the lock.
    const bool taken = errno == EWOULDBLOCK || errno == EACCES;
    return taken ? Unavailable("{}: locked", path_) : SystemError(path_, "lock");
  }

 private:
  const int descriptor_;
  const std::string path_;
  size_t unsent_bytes_ = 0;
};

class PosixFileSystem final : public FileSystem {
 public:
  Result<std::unique_ptr<InputFile>> OpenInput(const std::string& path) override {
    PSCTL_ASSIGN(std::unique_ptr<InputFile> file, PosixFile::Open(path, O_RDONLY));
    return file;
  }

  Result<std::unique_ptr<InputFile>> OpenStandardInput() override {
    const int descriptor = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) return SystemError("standard input", "open");
    return std::unique_ptr<InputFile>(std::make_unique<PosixFile>(descriptor, "standard input"));
  }

  Result<std::unique_ptr<InputFile>> OpenCommand(const std::vector<std::string>& arguments,
                                                 const std::string& directory,
                                                 std::function<bool()> cancelled) override {
    return SpawnReader(arguments, directory, std::move(cancelled));
  }

  Result<std::unique_ptr<OutputFile>> OpenOutput(const std::string& path, Mode mode) override {
    const int flags = O_WRONLY | O_CREAT | (mode == Mode::kAppend ? O_APPEND : O_TRUNC);
    PSCTL_ASSIGN(std::unique_ptr<OutputFile> file, PosixFile::Open(path, flags));
    return file;
  }

  Result<std::unique_ptr<ScratchFile>> OpenScratch(const std::string& directory) override {
    PSCTL_ASSIGN(auto file, PosixFile::OpenUnnamed(directory));
    file->ExpectRandomReads();
    return std::unique_ptr<ScratchFile>(std::move(file));
  }

  Result<FileInfo> Stat(const std::string& path) override {
    struct stat info = {};
    if (stat(path.c_str(), &info) == 0) return Describe(info);
    if (IsAbsence(errno)) return FileInfo();
    return SystemError(path, "examine");
  }

  Result<std::vector<std::string>> List(const std::string& directory) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (stream == nullptr) return SystemError(directory, "list");
    std::vector<std::string> names;
    for (;;) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return SystemError(directory, "list");
    std::sort(names.begin(), names.end());
    return names;
  }

  Result<std::string> RealPath(const std::string& path) override {
    std::array<char, PATH_MAX> real = {};
    if (realpath(path.c_str(), real.data()) == nullptr) return SystemError(path, "resolve");
    return std::string(real.data());
  }

  Status MakeDirectory(const std::string& path) override {
    if (mkdir(path.c_str(), 0777) == 0) return {};
    Status status = SystemError(path, "make the directory");
    PSCTL_ASSIGN(const bool present, IsDirectory(*this, path));
    return present ? Status() : status;
  }

  Status Remove(const std::string& path) override {
    return std::remove(path.c_str()) == 0 ? Status() : SystemError(path, "remove");
  }

  Status Rename(const std::string& from, const std::string& to) override {
    return std::rename(from.c_str(), to.c_str()) == 0 ? Status() : SystemError(to, "replace");
  }

  Status Link(const std::string& from, const std::string& to) override {
    return link(from.c_str(), to.c_str()) == 0 ? Status() : SystemError(from, "make a hard link");
  }

  Status SyncDirectory(const std::string& path) override {
    PSCTL_ASSIGN(auto directory, PosixFile::Open(path, O_RDONLY | O_DIRECTORY));
    return directory->Sync();
  }

  Result<std::unique_ptr<LockedFile>> Lock(const std::string& path) override {
    PSCTL_ASSIGN(auto file, PosixFile::Open(path, O_RDWR | O_CREAT | O_APPEND));
    PSCTL_TRY(file->Lock());
    return std::unique_ptr<LockedFile>(std::move(file));
  }
};

}  // namespace

Result<std::unique_ptr<InputFile>> CopyToTemporaryFile(std::string_view start, InputFile& from) {
  const char* folder = std::getenv("TMPDIR");
  PSCTL_ASSIGN(auto file, PosixFile::OpenUnnamed(folder != nullptr ? folder : P_tmpdir));
  PSCTL_TRY(file->Append(start));
  PSCTL_TRY(CopyRest(from, *file));
  return std::unique_ptr<InputFile>(std::move(file));
}

std::unique_ptr<FileSystem> NewPosixFileSystem() { return std::make_unique<PosixFileSystem>(); }

}  // namespace psctl
