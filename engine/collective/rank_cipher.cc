#include "engine/collective/rank_cipher.h"

#include <array>

namespace psctl {
namespace {

constexpr unsigned kAesKeyBytes = 16;

Status CipherStatus(int code) {
  return code >= 0 ? Status() : Failed("cannot encrypt: {}", gnutls_strerror(code));
}

std::array<uint32_t, 3> NonceOf(RankCipher::Route route) {
  return {static_cast<uint32_t>(route.from), static_cast<uint32_t>(route.to), 0};
}

}  // namespace

Result<RankCipher> RankCipher::Create(std::string_view secret, Exchange exchange) {
  std::array<unsigned char, 32> digest = {};
  PSCTL_TRY(CipherStatus(gnutls_hmac_fast(GNUTLS_MAC_SHA256, secret.data(), secret.size(),
                                          &exchange, sizeof exchange, digest.data())));
  const gnutls_datum_t key = {digest.data(), kAesKeyBytes};
  gnutls_aead_cipher_hd_t cipher = nullptr;
  PSCTL_TRY(CipherStatus(gnutls_aead_cipher_init(&cipher, GNUTLS_CIPHER_AES_128_GCM, &key)));
  return RankCipher(cipher);
}

Status RankCipher::Encrypt(Route route, std::string_view plain, char* encrypted) {
  const auto nonce = NonceOf(route);
  size_t size = plain.size() + kTagBytes;
  return CipherStatus(gnutls_aead_cipher_encrypt(cipher_.get(), nonce.data(), sizeof nonce, nullptr,
                                                 0, kTagBytes, plain.data(), plain.size(),
                                                 encrypted, &size));
}

Status RankCipher::Decrypt(Route route, std::string_view encrypted, char* plain) {
  const auto nonce = NonceOf(route);
  size_t size = encrypted.size() - kTagBytes;
  if (encrypted.size() < kTagBytes ||
      gnutls_aead_cipher_decrypt(cipher_.get(), nonce.data(), sizeof nonce, nullptr, 0, kTagBytes,
                                 encrypted.data(), encrypted.size(), plain, &size) < 0) {
    return Failed("a message from rank {} was changed on the way", route.from);
  }
  return {};
}

}  // namespace psctl
