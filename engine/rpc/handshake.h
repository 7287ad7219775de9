#pragma once

#include <string>
#include <string_view>

#include "engine/base/status.h"

namespace psctl {

// Lets both ends of a connection prove that they hold the secret, without sending it:
//
//   listener: its nonce
//   dialer:   its nonce, HMAC(secret, "dialer" + both nonces)
//   listener: HMAC(secret, "listener" + both nonces), or a refusal
class Handshake {
 public:
  enum class Role { kListener, kDialer };

  static constexpr size_t kMaxFrameBytes = 256;

  // `secret` must outlive the handshake.
  Handshake(Role role, std::string_view secret);

  // What to send before anything has arrived, if not empty.
  std::string Opening() const { return role_ == Role::kListener ? nonce_ : ""; }

  // Takes the peer's next message. Send `answer` if it is not empty, also after a failure.
  Status Take(std::string_view message, std::string* answer);

  bool done() const { return done_; }

 private:
  std::string Proof(Role prover) const;
  bool IsProof(Role prover, std::string_view claimed) const;

  const Role role_;
  const std::string_view secret_;
  const std::string nonce_;
  std::string peer_nonce_;
  bool done_ = false;
};

}  // namespace psctl
