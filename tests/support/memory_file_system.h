#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "engine/base/file_system.h"
#include "engine/base/random.h"

namespace psctl::test {

// Files in memory, on a disk that can fail and lose power. All paths start from the root. Locks
// are mandatory, as on SMB: a locked file can be opened in no other way.
class MemoryFileSystem final : public FileSystem {
 public:
  MemoryFileSystem();

  // After `count` more changes, every change fails; a write does so half way.
  void FailAfter(size_t count);

  // As FailAfter, but files can still be removed, renamed and synced.
  void FillAfter(size_t count);

  // After `count` more operations of any kind, reads included, one fails.
  void FailOnceAfter(size_t count);

  // From now on, a write fails if the files would then hold more than they do now.
  void FillUp();

  // Acts as NFS does while a reader has the file open: removing it only hides it under another
  // name, which goes with the result.
  std::shared_ptr<void> HoldOpen(const std::string& path);

  // Acts as a mounted object store does.
  void RefuseHardLinks() { has_hard_links_ = false; }

  // Whether an operation has failed.
  bool failed() const { return failed_; }

  // Ends the failures.
  void Repair();

  // Repairs the disk, and forgets what was not synced. With `random`, each file and directory may
  // happen to have been written out anyway.
  void CutPower(Random* random);

  Result<std::unique_ptr<InputFile>> OpenInput(const std::string& path) override;
  Result<std::unique_ptr<OutputFile>> OpenOutput(const std::string& path, Mode mode) override;
  Result<std::unique_ptr<InputFile>> OpenStandardInput() override { return OpenInput("/stdin"); }
  Result<std::unique_ptr<InputFile>> OpenCommand(const std::vector<std::string>& arguments,
                                                 const std::string& /*directory*/,
                                                 std::function<bool()> /*cancelled*/) override {
    return NotFound("{}: no program can run in memory", arguments[0]);
  }
  Result<FileInfo> Stat(const std::string& path) override;
  Result<std::vector<std::string>> List(const std::string& directory) override;
  Result<std::string> RealPath(const std::string& path) override;
  Status MakeDirectory(const std::string& path) override;
  Status Remove(const std::string& path) override;
  Status Rename(const std::string& from, const std::string& to) override;
  Status Link(const std::string& from, const std::string& to) override;
  Result<std::unique_ptr<ScratchFile>> OpenScratch(const std::string& directory) override;
  Status SyncDirectory(const std::string& path) override;
  Result<std::unique_ptr<LockedFile>> Lock(const std::string& path) override;

 private:
  struct Node;
  class File;
  enum class Needs { kRoom, kNoRoom };

  std::shared_ptr<Node> Find(const std::string& path) const;
  Result<std::shared_ptr<Node>> Create(const std::string& path, bool directory);
  Result<std::shared_ptr<Node>> Examine(const std::string& path);
  Status Operate(const std::string& path);
  Status Change(const std::string& path, Needs needs);

  std::mutex mutex_;
  const std::shared_ptr<Node> root_;
  size_t changes_left_ = SIZE_MAX;
  size_t operations_left_ = SIZE_MAX;
  size_t capacity_ = SIZE_MAX;
  bool only_full_ = false;
  bool has_hard_links_ = true;
  std::atomic<bool> failed_ = false;
};

}  // namespace psctl::test
