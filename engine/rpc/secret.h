// The secret that a job's processes share.
#pragma once

#include <optional>
#include <string>

#include "engine/base/file_system.h"

namespace psctl {

inline constexpr size_t kMinSecretBytes = 16;
inline constexpr size_t kRandomSecretBytes = 32;

// Returns kRandomSecretBytes cryptographically random bytes.
std::string RandomSecret();

// Returns the 32 bytes of HMAC-SHA-256.
std::string Hmac(std::string_view key, std::string_view message);

// Returns the secret, with surrounding white space removed. It comes from `file` if that is given,
// and otherwise from `text`, the value of the environment variable `variable`. Returns nullopt if
// neither is given. A world-writable file or a short secret is rejected. Every failure is
// kInvalidArgument, and its message never contains the secret.
Result<std::optional<std::string>> ReadSecret(FileSystem& files,
                                              const std::optional<std::string>& file,
                                              const std::optional<std::string>& text,
                                              const char* variable = "PSCTL_SECRET");

// A key pair that lets a process receive a secret over a channel that others may read. The sender
// calls Seal with public_key(), and the recipient decrypts the result with Open.
class SecretRecipient {
 public:
  SecretRecipient();

  const std::string& public_key() const { return public_key_; }
  static Result<std::string> Seal(const std::string& secret, const std::string& public_key);
  Result<std::string> Open(const std::string& sealed) const;

 private:
  std::string public_key_;
  std::string private_key_;
};

}  // namespace psctl
