// All file access goes through FileSystem, so that tests can simulate a full disk or a power cut.
// Every error message includes the path.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/status.h"

namespace psctl {

struct FileInfo {
  enum class Kind { kMissing, kFile, kDirectory, kStream };

  bool exists() const { return kind != Kind::kMissing; }

  Kind kind = Kind::kMissing;
  uint64_t bytes = 0;
  int64_t modified = 0;  // Nanoseconds since 1970. Set only for kFile.
  uint32_t permissions = 0;
};

struct DirectoryEntry {
  std::string name;
  FileInfo info;
};

// A file's contents as read-only memory. They stay valid even if the file is removed, but not if
// it is cut short; see TryMappedReads.
class MappedFile {
 public:
  virtual ~MappedFile() = default;

  // Aligned to 8 bytes.
  virtual std::string_view bytes() const = 0;

  // Starts to fetch a range that will be read soon. The disk works on many such ranges at once.
  virtual void WillRead(size_t /*offset*/, size_t /*size*/) const {}

  // Stops counting a range as this process's memory. It can still be read, and stays in the
  // system's cache for as long as there is room.
  virtual void Release(size_t /*offset*/, size_t /*size*/) const {}
};

// Reads a file from its start. Not thread-safe.
class InputFile {
 public:
  virtual ~InputFile() = default;

  // Returns the number of bytes read, which is less than `size` only at the end of the file.
  virtual Result<size_t> Read(char* to, size_t size) = 0;

  // Skipping past the end is not an error; the next Read returns 0. The default implementation
  // reads the bytes and discards them.
  virtual Status Skip(uint64_t bytes);

  // Like Read, but starts at `offset` and leaves the read position unchanged. The default
  // implementation fails, as a pipe would.
  virtual Result<size_t> ReadAt(uint64_t offset, char* to, size_t size);

  // Maps the whole file, for reads at random places. The result may outlive this object. The
  // default implementation fails, as a pipe would.
  virtual Result<std::unique_ptr<MappedFile>> Map();

  // Returns the current state of the open file, even if it has been renamed or deleted. The default
  // implementation reports a stream.
  virtual Result<FileInfo> Stat() { return FileInfo{FileInfo::Kind::kStream}; }
};

// Writes at the end of a file, without buffering. Not thread-safe.
class OutputFile {
 public:
  virtual ~OutputFile() = default;

  // After a failure, any prefix of `bytes` may have been written.
  virtual Status Append(std::string_view bytes) = 0;

  // Shortens the file to `bytes`. This works even on a full disk. REQUIRES: the mode is kAppend.
  virtual Status Truncate(uint64_t bytes) = 0;

  // Makes the contents survive a power cut. The file's name also needs SyncDirectory.
  virtual Status Sync() = 0;
};

// A file that stays locked until this object is destroyed or the process ends. Read and write the
// file only through this object: on SMB, locks are mandatory, and block even the lock holder's
// other file descriptors.
class LockedFile : public InputFile, public OutputFile {
 public:
  // Whether the path that was locked still leads to this file. Thread-safe.
  virtual Result<bool> IsAtItsPath() = 0;
};

// A file without a name, whose space is freed when this object is destroyed or the process ends.
// Thread-safe.
class ScratchFile {
 public:
  virtual ~ScratchFile() = default;

  virtual Status Write(uint64_t offset, std::string_view bytes) = 0;

  // Fails unless it can read all `size` bytes.
  virtual Status Read(uint64_t offset, char* to, size_t size) = 0;

  // Like Read, but returns false instead of waiting for the disk, or of failing.
  virtual bool ReadIfCached(uint64_t offset, char* to, size_t size) = 0;

  // Starts to fetch a range that will be read soon. The disk works on many such ranges at once.
  virtual void WillRead(uint64_t offset, size_t size) = 0;
};

// Implementations are thread-safe.
class FileSystem {
 public:
  enum class Mode { kReplace, kAppend };

  virtual ~FileSystem() = default;

  virtual Result<std::unique_ptr<InputFile>> OpenInput(const std::string& path) = 0;

  virtual Result<std::unique_ptr<InputFile>> OpenStandardInput() = 0;

  // Starts a program, without a shell, and returns its standard output as a file. If the program
  // does not exit with status 0, the read at the end of its output fails with kBadData instead of
  // returning 0. A waiting read fails with kStopped once `cancelled` returns true. Destroying the
  // file terminates the program and its children.
  virtual Result<std::unique_ptr<InputFile>> OpenCommand(const std::vector<std::string>& arguments,
                                                         const std::string& directory,
                                                         std::function<bool()> cancelled) = 0;

  // Creates the file if it is missing.
  virtual Result<std::unique_ptr<OutputFile>> OpenOutput(const std::string& path, Mode mode) = 0;

  virtual Result<std::unique_ptr<ScratchFile>> OpenScratch(const std::string& directory) = 0;

  // Follows symbolic links. Reports kMissing only if the system says that the path does not exist;
  // any other error is a failure. Likewise, the other methods fail with kNotFound only if a path
  // does not exist.
  virtual Result<FileInfo> Stat(const std::string& path) = 0;

  // The names in a directory, sorted by byte.
  virtual Result<std::vector<std::string>> List(const std::string& directory) = 0;

  // Like List and then Stat, for the names that are `wanted`. That is also the default
  // implementation; an object store answers with far fewer requests.
  virtual Result<std::vector<DirectoryEntry>> ListEntries(
      const std::string& directory, const std::function<bool(std::string_view name)>& wanted);

  // Returns the absolute form of an existing path, with symbolic links, "." and ".." resolved.
  virtual Result<std::string> RealPath(const std::string& path) = 0;

  // Succeeds if the directory already exists. REQUIRES: its parent exists.
  virtual Status MakeDirectory(const std::string& path) = 0;

  // Removes a file or an empty directory.
  virtual Status Remove(const std::string& path) = 0;

  // Atomically replaces `to`, which may be missing, a file or an empty directory.
  virtual Status Rename(const std::string& from, const std::string& to) = 0;

  // Gives the file `from` the further name `to`, as a hard link. Some file systems have none.
  virtual Status Link(const std::string& from, const std::string& to) = 0;

  // Makes the names in a directory survive a power cut.
  virtual Status SyncDirectory(const std::string& path) = 0;

  // Locks a file, creating it if needed, and opens it to read and append. Fails at once, as
  // kUnavailable, if it is locked already.
  virtual Result<std::unique_ptr<LockedFile>> Lock(const std::string& path) = 0;
};

std::unique_ptr<FileSystem> NewPosixFileSystem();

// Copies `start` and then the rest of `from` to an unlinked file in TMPDIR. Unlike a pipe, the
// result supports ReadAt.
Result<std::unique_ptr<InputFile>> CopyToTemporaryFile(std::string_view start, InputFile& from);

Result<bool> Exists(FileSystem& files, const std::string& path);
Result<bool> IsDirectory(FileSystem& files, const std::string& path);

// Like FileSystem::List, but returns an empty list if the path is missing or is not a directory.
Result<std::vector<std::string>> ListIfPresent(FileSystem& files, const std::string& directory);

// Like FileSystem::RealPath, but returns an empty string if the path is missing.
Result<std::string> RealPathIfPresent(FileSystem& files, const std::string& path);

// Returns a file's contents. Fails with kBadData if the file is longer than `max_bytes`.
Result<std::string> ReadFile(FileSystem& files, const std::string& path, size_t max_bytes);

// Appends the rest of `from` to `to`. Fails with kStopped once `cancelled`, if given, returns true.
Status CopyRest(InputFile& from, OutputFile& to, const std::function<bool()>& cancelled = nullptr);

// Copies a file and syncs the copy. `cancelled` is as for CopyRest.
Status CopyFile(FileSystem& files, const std::string& from, const std::string& to,
                const std::function<bool()>& cancelled = nullptr);

// An atomic commit writes a file or directory under an unfinished name, syncs it, renames it, and
// syncs the parent directory. After a crash, the final name has either its old contents or all of
// the new ones.

// The suffix of a file or directory that is still being written, or is being removed.
inline constexpr std::string_view kUnfinished = ".tmp";

// Returns the name under which to write `path` until it is committed.
std::string UnfinishedPath(const std::string& path);

// Like UnfinishedPath, but never returns the same name twice. So a process that was paused during
// an earlier attempt cannot write into a later one.
std::string UniqueUnfinishedPath(const std::string& path);

// Renames `from` to `to`, and syncs their directory. A failure may come after the rename; a caller
// that needs to know passes `renamed`. REQUIRES: both paths are in the same directory.
Status RenameDurably(FileSystem& files, const std::string& from, const std::string& to,
                     bool* renamed = nullptr);

// Moves the file at UnfinishedPath(path) to `path`. REQUIRES: the file has been synced.
Status CommitFile(FileSystem& files, const std::string& path);

// Syncs the directory `unfinished` and moves it to `path`. REQUIRES: its files have been synced.
Status CommitDirectory(FileSystem& files, const std::string& unfinished, const std::string& path);

// After a crash, `path` holds either its old contents or all of `contents`.
Status WriteFileAtomically(FileSystem& files, const std::string& path, std::string_view contents);

// Makes a directory and its missing parents, durably.
Status MakeDirectories(FileSystem& files, const std::string& path);

// Removes the files in `directory` for which `is_ours` returns true, and then the directory itself
// if it is empty. A missing directory is not an error.
Status RemoveMatching(FileSystem& files, const std::string& directory,
                      bool (*is_ours)(std::string_view name));

}  // namespace psctl
