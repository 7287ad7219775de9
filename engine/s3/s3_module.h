// The interface of lib/psctl/modules/s3.so, which reaches S3 through Apache Arrow. The module and
// psctl are built together, so the interface may change freely.
#pragma once

#include <span>

#include "engine/base/file_system.h"
#include "engine/base/logger.h"

namespace psctl {

// An object as it was when it was opened. Thread-safe.
class S3Object {
 public:
  virtual ~S3Object() = default;

  virtual FileInfo info() const = 0;

  // Fills `to` with one request. Fails if the object has been replaced, so that the bytes of two
  // objects are never mixed. REQUIRES: the range is inside the object, and is not empty.
  virtual Status Fetch(uint64_t offset, std::span<char> to) = 0;
};

// Every path is "s3://BUCKET" or "s3://BUCKET/KEY", without a slash at its end. The methods are as
// in FileSystem. A request that fails for a passing reason is repeated for about a minute, and is
// then a kIoError. Thread-safe.
class S3Client {
 public:
  struct Options {
    Logger& logger;                   // Is told when requests have been failing for a few seconds.
    std::function<bool()> cancelled;  // Once true, such a request fails at once, as kStopped.
  };

  virtual ~S3Client() = default;

  virtual Result<FileInfo> Stat(const std::string& path) = 0;

  // In any order. A prefix without objects is an empty directory.
  virtual Result<std::vector<DirectoryEntry>> List(const std::string& directory) = 0;

  virtual Result<std::unique_ptr<S3Object>> Open(const std::string& path) = 0;

  // The object appears whole at the file's Sync, after which nothing more may be appended. Without
  // a Sync, it does not appear at all.
  virtual Result<std::unique_ptr<OutputFile>> Create(const std::string& path) = 0;

  virtual Status Remove(const std::string& path) = 0;
};

struct S3Module {
  // A process may call this only once, because the AWS SDK cannot start again after it has ended.
  Result<std::unique_ptr<S3Client>> (*start)(const S3Client::Options& options);
};

}  // namespace psctl

extern "C" __attribute__((visibility("default"))) const psctl::S3Module* PsctlS3Module();
