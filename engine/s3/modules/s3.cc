#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <map>

#include "engine/base/mutex.h"
#include "engine/base/s3_url.h"
#include "engine/base/text.h"
#include "engine/s3/modules/retry_policy.h"
#include "engine/s3/s3_module.h"

namespace psctl {
namespace {

using Bucket = std::shared_ptr<arrow::fs::S3FileSystem>;

constexpr double kConnectSeconds = 5;
constexpr double kSilentSeconds = 15;

// Arrow's paths are "BUCKET/KEY".
std::string ArrowPath(const std::string& url) { return url.substr(kS3Scheme.size()); }

bool IsMissing(const arrow::Status& status) {
  return arrow::internal::ErrnoFromStatus(status) == ENOENT;
}

FileInfo InfoOf(const arrow::fs::FileInfo& info) {
  if (info.IsDirectory()) return {FileInfo::Kind::kDirectory};
  if (!info.IsFile()) return {};
  // A listing gives milliseconds, and a request for one object does not.
  const std::chrono::nanoseconds modified =
      std::chrono::floor<std::chrono::seconds>(info.mtime().time_since_epoch());
  return {FileInfo::Kind::kFile, static_cast<uint64_t>(info.size()), modified.count()};
}

// The libcurl inside Arrow's wheel looks for certificates only where Red Hat keeps them.
std::string FindCertificates() {
  for (const char* variable : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const char* path = std::getenv(variable);
    if (path != nullptr && *path != '\0') return path;
  }
  constexpr const char* kOnDebian = "/etc/ssl/certs/ca-certificates.crt";
  return access(kOnDebian, R_OK) == 0 ? kOnDebian : "";
}

// Makes Arrow's failures for one path into psctl's.
class Failures {
 public:
  Failures(std::string url, const S3Client::Options& options)
      : url_(std::move(url)), options_(options) {}

  const std::string& url() const { return url_; }

  Status Convert(const arrow::Status& status, const char* action) const {
    if (status.ok()) return {};
    if (IsMissing(status)) return NotFound("{}: cannot {}: no such object", url_, action);
    if (options_.cancelled()) return Stopped("stopped");
    // Arrow first repeats the action, the key and the bucket.
    const std::string& message = status.message();
    const size_t cause = message.find("AWS Error");
    return IoError("{}: cannot {}: {}", url_, action,
                   Printable(message.substr(cause == kNowhere ? 0 : cause)));
  }

  template <typename T>
  Result<T> Convert(arrow::Result<T> result, const char* action) const {
    PSCTL_TRY(Convert(result.status(), action));
    return std::move(result).ValueUnsafe();
  }

 private:
  const std::string url_;
  const S3Client::Options& options_;
};

class ArrowObject final : public S3Object {
 public:
  ArrowObject(Bucket bucket, Failures failures)
      : bucket_(std::move(bucket)), failures_(std::move(failures)) {}

  Status Open() {
    PSCTL_ASSIGN(file_, OpenAsItIsNow());
    PSCTL_ASSIGN(tag_, TagOf(*file_));
    PSCTL_ASSIGN(const int64_t bytes, failures_.Convert(file_->GetSize(), "open"));
    info_ = {FileInfo::Kind::kFile, static_cast<uint64_t>(bytes)};
    return {};
  }

  FileInfo info() const override { return info_; }

  // Arrow cannot make a read conditional, so the object's ETag is compared afterwards.
  Status Fetch(uint64_t offset, std::span<char> to) override {
    const auto size = static_cast<int64_t>(to.size());
    const arrow::Result<int64_t> read =
        file_->ReadAt(static_cast<int64_t>(offset), size, to.data());
    PSCTL_ASSIGN(const auto now, OpenAsItIsNow());
    PSCTL_ASSIGN(const std::string tag, TagOf(*now));
    if (tag != tag_) {
      return IoError("{}: the file was changed while psctl was using it", failures_.url());
    }
    PSCTL_TRY(failures_.Convert(read.status(), "read"));
    return *read == size ? Status() : IoError("{}: the reply is cut short", failures_.url());
  }

 private:
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> OpenAsItIsNow() const {
    return failures_.Convert(bucket_->OpenInputFile(ArrowPath(failures_.url())), "open");
  }

  Result<std::string> TagOf(arrow::io::RandomAccessFile& file) const {
    PSCTL_ASSIGN(const auto metadata, failures_.Convert(file.ReadMetadata(), "open"));
    return metadata->Get("ETag").ValueOr("");
  }

  const Bucket bucket_;
  const Failures failures_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::string tag_;
  FileInfo info_;
};

class Upload final : public OutputFile {
 public:
  Upload(std::shared_ptr<arrow::io::OutputStream> stream, Failures failures)
      : stream_(std::move(stream)), failures_(std::move(failures)) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;

  // Arrow's own destructor would complete the object with what has been written so far.
  ~Upload() override {
    if (!stream_->closed()) static_cast<void>(stream_->Abort());
  }

  Status Append(std::string_view bytes) override {
    return failures_.Convert(stream_->Write(bytes), "write");
  }

  Status Truncate(uint64_t /*bytes*/) override {
    return IoError("{}: an object cannot be shortened", failures_.url());
  }

  Status Sync() override { return failures_.Convert(stream_->Close(), "write"); }

 private:
  const std::shared_ptr<arrow::io::OutputStream> stream_;
  const Failures failures_;
};

class ArrowClient final : public S3Client {
 public:
  ArrowClient(const Options& options, int64_t max_attempts)
      : options_(options), retries_(std::make_shared<RetryPolicy>(options, max_attempts)) {}
  ArrowClient(const ArrowClient&) = delete;
  ArrowClient& operator=(const ArrowClient&) = delete;

  ~ArrowClient() override {
    buckets_.clear();
    static_cast<void>(arrow::fs::FinalizeS3());
  }

  Result<FileInfo> Stat(const std::string& path) override {
    PSCTL_ASSIGN(const Bucket bucket, BucketOf(path));
    PSCTL_ASSIGN(const auto info,
                 Failures(path, options_).Convert(bucket->GetFileInfo(ArrowPath(path)), "examine"));
    return InfoOf(info);
  }

  Result<std::vector<DirectoryEntry>> List(const std::string& directory) override {
    PSCTL_ASSIGN(const Bucket bucket, BucketOf(directory));
    arrow::fs::FileSelector selector;
    selector.base_dir = ArrowPath(directory);
    // The selector's allow_not_found would also hide that the bucket is missing.
    auto listing = bucket->GetFileInfo(selector);
    std::vector<DirectoryEntry> entries;
    if (IsMissing(listing.status())) return entries;
    PSCTL_ASSIGN(const auto infos,
                 Failures(directory, options_).Convert(std::move(listing), "list"));
    for (const arrow::fs::FileInfo& info : infos) {
      entries.push_back({info.base_name(), InfoOf(info)});
    }
    return entries;
  }

  Result<std::unique_ptr<S3Object>> Open(const std::string& path) override {
    PSCTL_ASSIGN(const Bucket bucket, BucketOf(path));
    auto object = std::make_unique<ArrowObject>(bucket, Failures(path, options_));
    PSCTL_TRY(object->Open());
    return std::unique_ptr<S3Object>(std::move(object));
  }

  Result<std::unique_ptr<OutputFile>> Create(const std::string& path) override {
    PSCTL_ASSIGN(const Bucket bucket, BucketOf(path));
    const Failures failures(path, options_);
    PSCTL_ASSIGN(auto stream,
                 failures.Convert(bucket->OpenOutputStream(ArrowPath(path)), "create"));
    return std::unique_ptr<OutputFile>(std::make_unique<Upload>(std::move(stream), failures));
  }

  Status Remove(const std::string& path) override {
    PSCTL_ASSIGN(const Bucket bucket, BucketOf(path));
    arrow::Status status = bucket->DeleteFile(ArrowPath(path));
    if (IsMissing(status)) {
      // Arrow keeps an emptied directory as an empty object, and would remove a full one too.
      PSCTL_ASSIGN(const auto entries, List(path));
      if (!entries.empty()) return IoError("{}: cannot remove: it is not empty", path);
      PSCTL_ASSIGN(const FileInfo info, Stat(path));
      if (info.exists()) status = bucket->DeleteDir(ArrowPath(path));
    }
    return Failures(path, options_).Convert(status, "remove");
  }

 private:
  // Each bucket has its own client, because it may be in its own region.
  Result<Bucket> BucketOf(const std::string& path) {
    const std::string url(BucketUrl(path));
    const MutexLock lock(mutex_);
    Bucket& bucket = buckets_[url];
    if (bucket != nullptr) return bucket;
    const Failures failures(url, options_);
    // This reads the AWS SDK's variables and files. Without an endpoint, it looks the region up.
    PSCTL_ASSIGN(arrow::fs::S3Options settings,
                 failures.Convert(arrow::fs::S3Options::FromUri(url), "find the bucket"));
    settings.retry_strategy = retries_;
    settings.connect_timeout = kConnectSeconds;
    settings.request_timeout = kSilentSeconds;
    settings.background_writes = false;  // Arrow would queue a whole file in memory.
    settings.allow_delayed_open = true;  // A small object then takes one request.
    PSCTL_ASSIGN(bucket, failures.Convert(arrow::fs::S3FileSystem::Make(settings), "connect"));
    return bucket;
  }

  const Options options_;
  const std::shared_ptr<RetryPolicy> retries_;
  Mutex mutex_;
  std::map<std::string, Bucket> buckets_ PSCTL_GUARDED_BY(mutex_);
};

Result<std::unique_ptr<S3Client>> StartClient(const S3Client::Options& options) {
  const char* attempts = std::getenv("AWS_MAX_ATTEMPTS");
  const uint64_t max_attempts =
      ParseUnsigned(attempts != nullptr ? attempts : "").value_or(INT_MAX);
  arrow::fs::FileSystemGlobalOptions certificates;
  certificates.tls_ca_file_path = FindCertificates();
  arrow::Status started = arrow::fs::Initialize(certificates);
  if (started.ok()) started = arrow::fs::EnsureS3Initialized();
  if (!started.ok()) return Failed("the AWS SDK cannot start: {}", started.message());
  return std::unique_ptr<S3Client>(std::make_unique<ArrowClient>(options, max_attempts));
}

}  // namespace
}  // namespace psctl

const psctl::S3Module* PsctlS3Module() {
  static constexpr psctl::S3Module kModule = {psctl::StartClient};
  return &kModule;
}
