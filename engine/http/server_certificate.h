#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "engine/base/file_system.h"
#include "engine/base/logger.h"
#include "engine/base/mutex.h"

struct gnutls_certificate_credentials_st;

namespace psctl {

// The certificate chain and private key of an HTTPS server, from PEM files that may be replaced
// while it runs.
class ServerCertificate {
 public:
  struct Paths {
    std::string chain;  // The server's own certificate comes first.
    std::string key;
  };
  using Credentials = std::shared_ptr<gnutls_certificate_credentials_st>;

  // Every failure is kInvalidArgument, and names the file. `files` must outlive the result.
  static Result<std::unique_ptr<ServerCertificate>> Load(FileSystem& files, Paths paths);

  // Any thread may call this. The result stays valid after a renewal.
  Credentials credentials() const;

  // Switches to the contents of the files if they have changed. While they cannot be used, it keeps
  // the earlier certificate, and warns once. For one thread at a time.
  void Refresh(Logger& logger);

 private:
  ServerCertificate(FileSystem& files, Paths paths) : files_(files), paths_(std::move(paths)) {}

  // Returns whether the files have changed, and their certificate is now in use.
  Result<bool> Read();

  FileSystem& files_;
  const Paths paths_;

  // The texts that were parsed last, and what was wrong with them. They are not parsed again,
  // because GnuTLS leaks a little for each damaged certificate.
  std::optional<std::pair<std::string, std::string>> texts_;
  Status fault_;

  std::string last_warning_;

  mutable Mutex mutex_;
  Credentials credentials_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
