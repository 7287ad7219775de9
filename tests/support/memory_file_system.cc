#include "tests/support/memory_file_system.h"

#include "engine/base/bytes.h"
#include "engine/base/path.h"
#include "engine/base/text.h"

namespace psctl::test {

struct MemoryFileSystem::Node {
  struct State {
    std::string data;
    std::map<std::string, std::shared_ptr<Node>> entries;
  };

  void Forget(Random* random) {
    if (random != nullptr && random->Below(2) == 0) synced = now;
    now = synced;
    for (const auto& [name, node] : now.entries) node->Forget(random);
  }

  size_t CountBytes() const {
    size_t bytes = now.data.size();
    for (const auto& [name, node] : now.entries) bytes += node->CountBytes();
    return bytes;
  }

  FileInfo Describe() const {
    return {directory ? FileInfo::Kind::kDirectory : FileInfo::Kind::kFile, now.data.size()};
  }

  bool directory = true;
  State now;
  State synced;
  std::weak_ptr<bool> lock = {};
  bool held_open = false;
};

namespace {

struct CopiedFile final : MappedFile {
  explicit CopiedFile(const std::string& contents)
      : words(contents.size() / sizeof(uint64_t) + 1), size(contents.size()) {
    contents.copy(reinterpret_cast<char*>(words.data()), size);
  }

  std::string_view bytes() const override { return AsBytes(words).substr(0, size); }

  std::vector<uint64_t> words;
  size_t size;
};

}  // namespace

class MemoryFileSystem::File final : public LockedFile, public ScratchFile {
 public:
  File(MemoryFileSystem& disk, std::shared_ptr<Node> node, std::string path)
      : disk_(disk), node_(std::move(node)), path_(std::move(path)) {}

  Result<size_t> Read(char* to, size_t size) override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Operate(path_));
    const size_t read = node_->now.data.copy(to, size, std::min(position_, node_->now.data.size()));
    position_ += read;
    return read;
  }

  Result<size_t> ReadAt(uint64_t offset, char* to, size_t size) override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Operate(path_));
    return node_->now.data.copy(to, size, std::min<size_t>(offset, node_->now.data.size()));
  }

  Status Read(uint64_t offset, char* to, size_t size) override {
    PSCTL_ASSIGN(const size_t read, ReadAt(offset, to, size));
    return read == size ? Status() : IoError("{}: it has been cut short", path_);
  }

  // So that every read can fail.
  bool ReadIfCached(uint64_t /*offset*/, char* /*to*/, size_t /*size*/) override { return false; }
  void WillRead(uint64_t /*offset*/, size_t /*size*/) override {}

  Status Write(uint64_t offset, std::string_view bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Change(path_, Needs::kRoom));
    std::string& data = node_->now.data;
    data.resize(std::max<size_t>(data.size(), offset + bytes.size()));
    bytes.copy(&data[offset], bytes.size());
    return {};
  }

  Result<std::unique_ptr<MappedFile>> Map() override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Operate(path_));
    return std::unique_ptr<MappedFile>(std::make_unique<CopiedFile>(node_->now.data));
  }

  Status Skip(uint64_t bytes) override {
    position_ += bytes;
    return {};
  }

  Result<FileInfo> Stat() override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Operate(path_));
    return node_->Describe();
  }

  void Lock() { node_->lock = lock_ = std::make_shared<bool>(); }

  Result<bool> IsAtItsPath() override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Operate(path_));
    return disk_.Find(path_) == node_;
  }

  Status Truncate(uint64_t bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Change(path_, Needs::kNoRoom));
    node_->now.data.resize(bytes);
    return {};
  }

  Status Append(std::string_view bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    if (disk_.capacity_ < SIZE_MAX && disk_.root_->CountBytes() + bytes.size() > disk_.capacity_) {
      return IoError("{}: No space left on device", path_);
    }
    Status status = disk_.Change(path_, Needs::kRoom);
    node_->now.data += status.ok() ? bytes : bytes.substr(0, bytes.size() / 2);
    return status;
  }

  Status Sync() override {
    const std::lock_guard lock(disk_.mutex_);
    PSCTL_TRY(disk_.Change(path_, Needs::kNoRoom));
    node_->synced = node_->now;
    return {};
  }

 private:
  MemoryFileSystem& disk_;
  const std::shared_ptr<Node> node_;
  const std::string path_;
  size_t position_ = 0;
  std::shared_ptr<bool> lock_;
};

MemoryFileSystem::MemoryFileSystem() : root_(std::make_shared<Node>()) {}

void MemoryFileSystem::FailAfter(size_t count) {
  changes_left_ = count;
  operations_left_ = SIZE_MAX;
  only_full_ = false;
  failed_ = false;
}

void MemoryFileSystem::FillAfter(size_t count) {
  FailAfter(count);
  only_full_ = true;
}

void MemoryFileSystem::FailOnceAfter(size_t count) {
  Repair();
  operations_left_ = count;
}

void MemoryFileSystem::FillUp() { capacity_ = root_->CountBytes(); }

std::shared_ptr<void> MemoryFileSystem::HoldOpen(const std::string& path) {
  Find(path)->held_open = true;
  return {nullptr, [folder = Find(DirName(path))](void* /*none*/) {
            folder->now.entries.erase(".nfs0001");
          }};
}

void MemoryFileSystem::Repair() { FailAfter(SIZE_MAX); }

void MemoryFileSystem::CutPower(Random* random) {
  Repair();
  root_->Forget(random);
}

Status MemoryFileSystem::Operate(const std::string& path) {
  if (operations_left_-- > 0) return {};  // The count wraps round, so no other fails.
  failed_ = true;
  return IoError("{}: Input/output error", path);
}

Result<std::shared_ptr<MemoryFileSystem::Node>> MemoryFileSystem::Examine(const std::string& path) {
  PSCTL_TRY(Operate(path));
  if (std::shared_ptr<Node> node = Find(path)) return node;
  return NotFound("{}: no such file or directory", path);
}

Status MemoryFileSystem::Change(const std::string& path, Needs needs) {
  PSCTL_TRY(Operate(path));
  if (only_full_ && needs == Needs::kNoRoom) return {};
  if (changes_left_ > 0) {
    --changes_left_;
    return {};
  }
  failed_ = true;
  return IoError("{}: {}", path, only_full_ ? "No space left on device" : "Input/output error");
}

std::shared_ptr<MemoryFileSystem::Node> MemoryFileSystem::Find(const std::string& path) const {
  std::shared_ptr<Node> node = root_;
  for (const std::string_view part : Split(path, '/')) {
    if (part.empty() || part == ".") continue;
    const auto found = node->now.entries.find(std::string(part));
    if (found == node->now.entries.end()) return nullptr;
    node = found->second;
  }
  return node;
}

Result<std::shared_ptr<MemoryFileSystem::Node>> MemoryFileSystem::Create(const std::string& path,
                                                                         bool directory) {
  if (std::shared_ptr<Node> node = Find(path)) return node;
  const std::shared_ptr<Node> parent = Find(DirName(path));
  if (parent == nullptr) return NotFound("{}: no such directory", DirName(path));
  PSCTL_TRY(Change(path, Needs::kRoom));
  return parent->now.entries[BaseName(path)] = std::make_shared<Node>(Node{directory, {}, {}});
}

Result<std::unique_ptr<InputFile>> MemoryFileSystem::OpenInput(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PSCTL_ASSIGN(const std::shared_ptr<Node> node, Examine(path));
  if (!node->lock.expired()) return IoError("{}: Permission denied", path);
  return std::unique_ptr<InputFile>(std::make_unique<File>(*this, node, path));
}

Result<std::unique_ptr<OutputFile>> MemoryFileSystem::OpenOutput(const std::string& path,
                                                                 Mode mode) {
  const std::lock_guard lock(mutex_);
  PSCTL_ASSIGN(const std::shared_ptr<Node> node, Create(path, false));
  if (!node->lock.expired()) return IoError("{}: Permission denied", path);
  PSCTL_TRY(Operate(path));
  if (mode == Mode::kReplace) node->now.data.clear();
  return std::unique_ptr<OutputFile>(std::make_unique<File>(*this, node, path));
}

Result<FileInfo> MemoryFileSystem::Stat(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PSCTL_TRY(Operate(path));
  const std::shared_ptr<Node> node = Find(path);
  return node != nullptr ? node->Describe() : FileInfo();
}

Result<std::vector<std::string>> MemoryFileSystem::List(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  PSCTL_ASSIGN(const std::shared_ptr<Node> node, Examine(directory));
  if (!node->directory) return NotFound("{}: not a directory", directory);
  std::vector<std::string> names;
  for (const auto& entry : node->now.entries) names.push_back(entry.first);
  return names;
}

Result<std::string> MemoryFileSystem::RealPath(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PSCTL_TRY(Examine(path).status());
  return path;
}

Status MemoryFileSystem::MakeDirectory(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return Create(path, true).status();
}

Status MemoryFileSystem::Remove(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (Find(path) == nullptr) return NotFound("{}: no such file", path);
  if (!Find(path)->now.entries.empty()) return IoError("{}: not empty", path);
  PSCTL_TRY(Change(path, Needs::kNoRoom));
  if (Find(path)->held_open) Find(DirName(path))->now.entries[".nfs0001"] = Find(path);
  Find(DirName(path))->now.entries.erase(BaseName(path));
  return {};
}

Status MemoryFileSystem::Rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  if (Find(from) == nullptr) return NotFound("{}: no such file", from);
  if (Find(to) != nullptr && !Find(to)->now.entries.empty()) return IoError("{}: not empty", to);
  PSCTL_TRY(Change(to, Needs::kNoRoom));
  Find(DirName(to))->now.entries[BaseName(to)] = Find(from);
  Find(DirName(from))->now.entries.erase(BaseName(from));
  return {};
}

Status MemoryFileSystem::Link(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  if (Find(from) == nullptr) return NotFound("{}: no such file", from);
  if (!has_hard_links_) return IoError("{}: Operation not supported", from);
  PSCTL_TRY(Change(to, Needs::kRoom));
  Find(DirName(to))->now.entries[BaseName(to)] = Find(from);
  return {};
}

Result<std::unique_ptr<ScratchFile>> MemoryFileSystem::OpenScratch(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  PSCTL_TRY(Examine(directory).status());
  return std::unique_ptr<ScratchFile>(
      std::make_unique<File>(*this, std::make_shared<Node>(Node{false, {}, {}}), directory));
}

Status MemoryFileSystem::SyncDirectory(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PSCTL_TRY(Change(path, Needs::kNoRoom));
  const std::shared_ptr<Node> node = Find(path);
  node->synced = node->now;
  return {};
}

Result<std::unique_ptr<LockedFile>> MemoryFileSystem::Lock(const std::string& path) {
  const std::lock_guard lock(mutex_);
  PSCTL_ASSIGN(const std::shared_ptr<Node> node, Create(path, false));
  if (!node->lock.expired()) return Unavailable("{}: locked", path);
  auto file = std::make_unique<File>(*this, node, path);
  file->Lock();
  return std::unique_ptr<LockedFile>(std::move(file));
}

}  // namespace psctl::test
