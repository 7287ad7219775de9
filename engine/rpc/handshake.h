#pragma once

#include <string>
#include <string_view>

#include "engine/rpc/transport.h"

namespace psctl {

// Lets both ends of a connection prove that they hold the secret, without sending it:
//
//   listener: its nonce
//   dialer:   its nonce, its lane, HMAC(secret, "dialer" + lane + both nonces)
//   listener: HMAC(secret, "listener" + lane + both nonces), or a refusal
class Handshake {
 public:
  enum class Role { kListener, kDialer };

  static constexpr size_t kMaxFrameBytes = 256;

  // `secret` must outlive the handshake. A listener learns the lane from its peer.
  Handshake(Role role, std::string_view secret, Lane lane = Lane::kControl);

  // The message that this side sends first. It is empty for a dialer, which waits for the listener.
  std::string Opening() const { return role_ == Role::kListener ? nonce_ : ""; }

  // Processes the peer's next message. The caller must send `answer` if it is not empty, even after
  // a failure.
  Status Take(std::string_view message, std::string* answer);

  bool done() const { return done_; }
  Role role() const { return role_; }
  Lane lane() const { return lane_; }

 private:
  std::string Proof(Role prover) const;
  bool IsProof(Role prover, std::string_view claimed) const;

  Role role_;
  std::string_view secret_;
  std::string nonce_;
  std::string peer_nonce_;
  Lane lane_;
  bool done_ = false;
};

}  // namespace psctl
