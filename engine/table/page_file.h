#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/base/mutex.h"

namespace psctl {

// The scratch file of a table on disk, as checksummed pages that are allocated in extents. It is
// created by the first write. It need not survive a crash, because training resumes from a
// checkpoint. Thread-safe.
class PageFile {
 public:
  static constexpr size_t kExtentPages = 128;
  // A page is a multiple of 1 KiB, so this many fill whole pages of the system. Writing a part of
  // one might have to read the rest.
  static constexpr size_t kAlignedPages = 4;
  // A page begins with its checksum, which this class writes and verifies.
  static constexpr size_t kChecksumBytes = sizeof(uint64_t);

  // Consecutive pages.
  struct Extent {
    uint64_t first;
    size_t pages;
  };

  // `files` must outlive this. `page_bytes` is a multiple of 1024.
  PageFile(FileSystem& files, std::string directory, size_t page_bytes)
      : files_(files), directory_(std::move(directory)), page_bytes_(page_bytes) {}

  size_t page_bytes() const { return page_bytes_; }

  // Stores a multiple of kAlignedPages pages, up to kExtentPages. Overwrites their checksums.
  Result<Extent> Write(char* pages, size_t count);
  void Free(Extent extent);

  // These three take any written pages, and are as in ScratchFile. Damage is a kIoError, since no
  // checkpoint is at fault.
  Status Read(Extent extent, char* to);
  bool ReadIfCached(Extent extent, char* to);
  void WillRead(Extent extent);

 private:
  Result<uint64_t> Allocate(size_t pages);
  bool IsIntact(Extent extent, const char* pages) const;

  FileSystem& files_;
  const std::string directory_;
  const size_t page_bytes_;
  std::unique_ptr<ScratchFile> file_;  // Set under mutex_, before any extent is handed out.

  Mutex mutex_;
  uint64_t end_ PSCTL_GUARDED_BY(mutex_) = 0;
  // The first pages of free extents. Entry i has those with room for 2^i pages.
  std::array<std::vector<uint64_t>, 8> free_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
