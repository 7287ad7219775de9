#include "engine/rpc/secret.h"

#include <sodium.h>
#include <sys/stat.h>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

constexpr size_t kMaxSecretBytes = 4096;

// Checks the permissions of the file only, not of its directory: Kubernetes mounts a secret as a
// file of mode 0644, behind symbolic links, in a directory of mode 1777.
Result<std::string> ReadSecretFile(FileSystem& files, const std::string& path) {
  PSCTL_ASSIGN(const FileInfo info, files.Stat(path));
  if (info.kind != FileInfo::Kind::kDirectory && (info.permissions & S_IWOTH) != 0) {
    return Failed("{}: anyone may write this file, whose mode is {:04o}; use chmod 600", path,
                  info.permissions);
  }
  return ReadFile(files, path, kMaxSecretBytes);
}

}  // namespace

std::string RandomSecret() {
  PSCTL_CHECK(sodium_init() >= 0);
  std::string bytes(kRandomSecretBytes, '\0');
  randombytes_buf(bytes.data(), bytes.size());
  return bytes;
}

std::string Hmac(std::string_view key, std::string_view message) {
  std::string mac(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, Unsigned(key), key.size());
  crypto_auth_hmacsha256_update(&state, Unsigned(message), message.size());
  crypto_auth_hmacsha256_final(&state, Unsigned(mac));
  return mac;
}

Result<std::optional<std::string>> ReadSecret(FileSystem& files,
                                              const std::optional<std::string>& file,
                                              const std::optional<std::string>& text,
                                              const char* variable) {
  if (!file && !text) return std::optional<std::string>();
  std::string secret = text.value_or("");
  if (file) {
    auto read = ReadSecretFile(files, *file);
    if (!read.ok()) return InvalidArgument("cannot use the secret: {}", read.status().message());
    secret = *read;
  }
  constexpr const char* kSpace = " \t\r\n";
  secret.erase(0, secret.find_first_not_of(kSpace));
  secret.erase(secret.find_last_not_of(kSpace) + 1);
  if (secret.size() >= kMinSecretBytes) return std::optional(secret);
  return InvalidArgument(
      "{}: a secret needs at least {} bytes; `head -c 24 /dev/urandom | base64` makes one",
      file.value_or(variable), kMinSecretBytes);
}

SecretRecipient::SecretRecipient()
    : public_key_(crypto_box_PUBLICKEYBYTES, '\0'), private_key_(crypto_box_SECRETKEYBYTES, '\0') {
  PSCTL_CHECK(sodium_init() >= 0);
  crypto_box_keypair(Unsigned(public_key_), Unsigned(private_key_));
}

Result<std::string> SecretRecipient::Seal(const std::string& secret,
                                          const std::string& public_key) {
  std::string sealed(secret.size() + crypto_box_SEALBYTES, '\0');
  if (public_key.size() != crypto_box_PUBLICKEYBYTES ||
      crypto_box_seal(Unsigned(sealed), Unsigned(secret), secret.size(), Unsigned(public_key)) !=
          0) {
    return Failed("another process sent a bad key");
  }
  return sealed;
}

Result<std::string> SecretRecipient::Open(const std::string& sealed) const {
  std::string secret(std::max<size_t>(sealed.size(), crypto_box_SEALBYTES) - crypto_box_SEALBYTES,
                     '\0');
  if (crypto_box_seal_open(Unsigned(secret), Unsigned(sealed), sealed.size(), Unsigned(public_key_),
                           Unsigned(private_key_)) != 0) {
    return Failed("the job's secret did not arrive whole");
  }
  return secret;
}

}  // namespace psctl
