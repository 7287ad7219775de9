#pragma once

#include <thread>
#include <vector>

#include "engine/base/mutex.h"
#include "engine/checkpoint/stored_files.h"

namespace psctl {

// Verifies files that new checkpoints or versions will depend on, a little at a time and over and
// over, so that damage is found while the rows are still in memory to be written again. It does so
// on a thread of its own, and in each call of Check. Thread-safe.
class Scrubber {
 public:
  // `files` must outlive this.
  explicit Scrubber(FileSystem& files);

  // Replaces the files to verify, and forgets any damage. If the file that was being read is among
  // them, under any name, reading goes on where it was.
  void Watch(std::vector<ListedFile> listed);
  void WatchAlso(const std::vector<ListedFile>& listed);

  // Verifies about that many more bytes, or all files if that is less. Fails with kCorruption if
  // any damage has been found since Watch. A file that cannot be read just now is left for the next
  // round.
  static constexpr int64_t kFewBytes = 4 << 20;
  Status Check(int64_t bytes = kFewBytes);

 private:
  // Returns whether it has come to the end of the list.
  bool VerifySome(int64_t budget) PSCTL_REQUIRES(mutex_);

  FileSystem& files_;
  Mutex mutex_;
  std::vector<ListedFile> listed_ PSCTL_GUARDED_BY(mutex_);
  size_t file_ PSCTL_GUARDED_BY(mutex_) = 0;
  uint64_t offset_ PSCTL_GUARDED_BY(mutex_) = 0;
  Status damage_ PSCTL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace psctl
