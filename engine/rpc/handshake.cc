#include "engine/rpc/handshake.h"

#include <sodium.h>

#include "engine/base/bytes.h"
#include "engine/rpc/secret.h"

namespace psctl {
namespace {

constexpr size_t kNonceBytes = kRandomSecretBytes;
constexpr std::string_view kRefusal = "refused";

}  // namespace

Handshake::Handshake(Role role, std::string_view secret, Lane lane)
    : role_(role), secret_(secret), nonce_(RandomSecret()), lane_(lane) {}

std::string Handshake::Proof(Role prover) const {
  const std::string message =
      (prover == Role::kDialer ? "dialer" : "listener") + std::string(1, static_cast<char>(lane_)) +
      (role_ == Role::kListener ? nonce_ + peer_nonce_ : peer_nonce_ + nonce_);
  std::string proof(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, Unsigned(secret_), secret_.size());
  crypto_auth_hmacsha256_update(&state, Unsigned(message), message.size());
  crypto_auth_hmacsha256_final(&state, Unsigned(proof));
  return proof;
}

bool Handshake::IsProof(Role prover, std::string_view claimed) const {
  const std::string proof = Proof(prover);
  return claimed.size() == proof.size() &&
         sodium_memcmp(claimed.data(), proof.data(), proof.size()) == 0;
}

Status Handshake::Take(std::string_view message, std::string* answer) {
  answer->clear();
  if (role_ == Role::kListener) {
    peer_nonce_ = message.substr(0, kNonceBytes);
    const bool whole = message.size() > kNonceBytes;
    if (whole && message[kNonceBytes] == static_cast<char>(Lane::kData)) lane_ = Lane::kData;
    done_ = whole && IsProof(Role::kDialer, message.substr(kNonceBytes + 1));
    *answer = done_ ? Proof(Role::kListener) : kRefusal;
  } else if (peer_nonce_.empty() && message.size() == kNonceBytes) {
    peer_nonce_ = message;
    *answer = nonce_ + static_cast<char>(lane_) + Proof(Role::kDialer);
    return {};
  } else {
    done_ = !peer_nonce_.empty() && IsProof(Role::kListener, message);
  }
  return done_ ? Status() : Failed("the two sides do not have the same secret");
}

}  // namespace psctl
