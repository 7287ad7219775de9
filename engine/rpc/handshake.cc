#include "engine/rpc/handshake.h"

#include <sodium.h>

#include "engine/rpc/secret.h"

namespace psctl {
namespace {

constexpr size_t kGreetingBytes = kRandomSecretBytes + 1;
constexpr char kWantsTls = 't';
constexpr char kAllowsPlain = 'p';
constexpr std::string_view kRefusal = "refused";

}  // namespace

Handshake::Handshake(Role role, std::string_view secret, Encryption encryption, Lane lane)
    : role_(role), secret_(secret), encryption_(encryption), lane_(lane) {}

std::string Handshake::Begin(bool on_loopback) {
  greeting_ =
      RandomSecret() + (WantsEncryption(encryption_, on_loopback) ? kWantsTls : kAllowsPlain);
  return role_ == Role::kListener ? greeting_ : "";
}

bool Handshake::NeedsTls() const {
  return greeting_.back() != kAllowsPlain || peer_greeting_.back() != kAllowsPlain;
}

std::string Handshake::Mac(std::string_view purpose) const {
  return Hmac(secret_, std::string(purpose) + static_cast<char>(lane_) +
                           (role_ == Role::kListener ? greeting_ + peer_greeting_
                                                     : peer_greeting_ + greeting_));
}

std::string Handshake::Proof(Role prover) const {
  return Mac(prover == Role::kDialer ? "dialer" : "listener");
}

bool Handshake::IsProof(Role prover, std::string_view claimed) const {
  const std::string proof = Proof(prover);
  return claimed.size() == proof.size() &&
         sodium_memcmp(claimed.data(), proof.data(), proof.size()) == 0;
}

Status Handshake::Take(std::string_view message, std::string* answer) {
  answer->clear();
  if (role_ == Role::kListener) {
    peer_greeting_ = message.substr(0, kGreetingBytes);
    const bool whole = message.size() > kGreetingBytes;
    if (whole && message[kGreetingBytes] == static_cast<char>(Lane::kData)) lane_ = Lane::kData;
    done_ = whole && IsProof(Role::kDialer, message.substr(kGreetingBytes + 1));
    *answer = done_ ? Proof(Role::kListener) : kRefusal;
  } else if (peer_greeting_.empty() && message.size() == kGreetingBytes) {
    peer_greeting_ = message;
    *answer = greeting_ + static_cast<char>(lane_) + Proof(Role::kDialer);
    return {};
  } else {
    done_ = !peer_greeting_.empty() && IsProof(Role::kListener, message);
  }
  return done_ ? Status() : Failed("the two sides do not have the same secret");
}

}  // namespace psctl
