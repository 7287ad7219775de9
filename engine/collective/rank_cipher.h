#pragma once

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

// Encrypts and authenticates the messages of one exchange among ranks, with AES-128-GCM. Each
// exchange has a key of its own, and a message's nonce is its sender and recipient. So no key wears
// out, and a message that is replayed, reordered or sent to another rank fails to decrypt. For one
// thread at a time.
class RankCipher {
 public:
  static constexpr size_t kTagBytes = 16;
  static constexpr size_t kEveryRank = UINT32_MAX;  // The recipient of a broadcast.

  // An exchange is the `number`th of a `stream`, which is a sequence that the ranks count alike.
  struct Exchange {
    uint64_t stream;
    uint64_t number;
  };
  struct Route {
    size_t from;
    size_t to;
  };

  // REQUIRES: no other start of a job has had this secret.
  static Result<RankCipher> Create(std::string_view secret, Exchange exchange);

  // Writes plain.size() + kTagBytes bytes. REQUIRES: the exchange has no other message on `route`.
  Status Encrypt(Route route, std::string_view plain, char* encrypted);

  // Writes encrypted.size() - kTagBytes bytes, which must not be used after a failure.
  Status Decrypt(Route route, std::string_view encrypted, char* plain);

 private:
  explicit RankCipher(gnutls_aead_cipher_hd_t cipher)
      : cipher_(cipher, gnutls_aead_cipher_deinit) {}

  std::unique_ptr<api_aead_cipher_hd_st, void (*)(gnutls_aead_cipher_hd_t)> cipher_;
};

}  // namespace psctl
