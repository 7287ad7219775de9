#include "engine/s3/s3_file_system.h"

#include <algorithm>

#include "engine/base/module.h"
#include "engine/base/mutex.h"
#include "engine/base/path.h"
#include "engine/base/s3_url.h"
#include "engine/s3/object_reader.h"

namespace psctl {
namespace {

Status NeedsDisk(const std::string& path) {
  return InvalidArgument("{}: this must be on a mounted file system", path);
}

class S3FileSystem final : public FileSystem {
 public:
  S3FileSystem(FileSystem& local, std::string modules, S3Client::Options options)
      : local_(local), modules_(std::move(modules)), options_(std::move(options)) {}

  Result<std::unique_ptr<InputFile>> OpenInput(const std::string& path) override {
    if (!IsUrl(path)) return local_.OpenInput(path);
    PSCTL_ASSIGN(auto object, Call(&S3Client::Open, path));
    return NewObjectReader(std::move(object));
  }

  Result<std::unique_ptr<InputFile>> OpenStandardInput() override {
    return local_.OpenStandardInput();
  }

  Result<std::unique_ptr<InputFile>> OpenCommand(const std::vector<std::string>& arguments,
                                                 const std::string& directory,
                                                 std::function<bool()> cancelled) override {
    return local_.OpenCommand(arguments, directory, std::move(cancelled));
  }

  Result<std::unique_ptr<OutputFile>> OpenOutput(const std::string& path, Mode mode) override {
    if (!IsUrl(path)) return local_.OpenOutput(path, mode);
    if (mode == Mode::kAppend) return NeedsDisk(path);
    return Call(&S3Client::Create, path);
  }

  Result<std::unique_ptr<ScratchFile>> OpenScratch(const std::string& directory) override {
    if (IsUrl(directory)) return NeedsDisk(directory);
    return local_.OpenScratch(directory);
  }

  Result<FileInfo> Stat(const std::string& path) override {
    return IsUrl(path) ? Call(&S3Client::Stat, path) : local_.Stat(path);
  }

  Result<std::vector<std::string>> List(const std::string& directory) override {
    if (!IsUrl(directory)) return local_.List(directory);
    PSCTL_ASSIGN(auto entries, ListEntries(directory, [](std::string_view) { return true; }));
    std::vector<std::string> names;
    names.reserve(entries.size());
    for (DirectoryEntry& entry : entries) names.push_back(std::move(entry.name));
    // A name may be both an object and a prefix.
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  Result<std::vector<DirectoryEntry>> ListEntries(
      const std::string& directory,
      const std::function<bool(std::string_view name)>& wanted) override {
    if (!IsUrl(directory)) return local_.ListEntries(directory, wanted);
    PSCTL_ASSIGN(auto entries, Call(&S3Client::List, directory));
    std::erase_if(entries, [&wanted](const DirectoryEntry& entry) { return !wanted(entry.name); });
    std::stable_sort(entries.begin(), entries.end(),
                     [](const auto& a, const auto& b) { return a.name < b.name; });
    return entries;
  }

  Result<std::string> RealPath(const std::string& path) override {
    if (!IsUrl(path)) return local_.RealPath(path);
    return std::string(WithoutTrailingSlashes(path));
  }

  Status MakeDirectory(const std::string& path) override {
    if (!IsUrl(path)) return local_.MakeDirectory(path);
    // Some stores would destroy an object that became a prefix too.
    PSCTL_ASSIGN(const FileInfo info, Stat(path));
    if (info.kind != FileInfo::Kind::kFile) return {};
    return IoError("{}: cannot make the directory: it is an object", path);
  }

  Status Remove(const std::string& path) override {
    return IsUrl(path) ? Call(&S3Client::Remove, path) : local_.Remove(path);
  }

  Status Rename(const std::string& from, const std::string& to) override {
    if (!IsUrl(from) && !IsUrl(to)) return local_.Rename(from, to);
    // S3's own copy would be limited to 5 GB.
    PSCTL_TRY(CopyFile(*this, from, to));
    return Remove(from);
  }

  Status Link(const std::string& from, const std::string& to) override {
    if (!IsUrl(from) && !IsUrl(to)) return local_.Link(from, to);
    return IoError("{}: an object store has no hard links", IsUrl(from) ? from : to);
  }

  Status SyncDirectory(const std::string& path) override {
    return IsUrl(path) ? Status() : local_.SyncDirectory(path);
  }

  Result<std::unique_ptr<LockedFile>> Lock(const std::string& path) override {
    if (IsUrl(path)) return NeedsDisk(path);
    return local_.Lock(path);
  }

 private:
  template <typename Outcome>
  Outcome Call(Outcome (S3Client::*method)(const std::string&), const std::string& url) {
    PSCTL_TRY(CheckS3Url(url));
    PSCTL_ASSIGN(S3Client* const client, Start(url));
    return (client->*method)(std::string(WithoutTrailingSlashes(url)));
  }

  Result<S3Client*> Start(const std::string& url) {
    const MutexLock lock(mutex_);
    if (client_ != nullptr) return client_.get();
    auto entry = LoadModule(JoinPath(modules_, "s3.so"), "PsctlS3Module");
    if (!entry.ok()) {
      return Failed(
          "{}: the S3 module, which is built only with Apache Arrow, cannot be loaded: {}", url,
          entry.status().message());
    }
    PSCTL_ASSIGN(client_, reinterpret_cast<decltype(&PsctlS3Module)>(*entry)()->start(options_));
    return client_.get();
  }

  FileSystem& local_;
  const std::string modules_;
  const S3Client::Options options_;
  Mutex mutex_;
  std::unique_ptr<S3Client> client_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<FileSystem> NewS3FileSystem(FileSystem& local, std::string modules,
                                            S3Client::Options options) {
  return std::make_unique<S3FileSystem>(local, std::move(modules), std::move(options));
}

}  // namespace psctl
