#pragma once

#include <string>
#include <string_view>

#include "engine/rpc/transport.h"

namespace psctl {

// Lets both ends of a connection prove that they hold the secret, without sending it, and decides
// whether TLS follows. A greeting is a nonce, and a byte that says whether its sender wants TLS.
//
//   listener: its greeting
//   dialer:   its greeting, its lane, HMAC(secret, "dialer" + lane + both greetings)
//   listener: HMAC(secret, "listener" + lane + both greetings), or a refusal
//
// TLS follows if either side wants it. The proofs cover the greetings, so nobody in between can
// turn it off.
class Handshake {
 public:
  enum class Role { kListener, kDialer };

  static constexpr size_t kMaxFrameBytes = 256;

  // `secret` must outlive the handshake. A listener learns the lane from its peer.
  Handshake(Role role, std::string_view secret, Encryption encryption, Lane lane = Lane::kControl);

  // Returns the message that this side sends first. It is empty for a dialer, which waits for the
  // listener. `on_loopback` says whether both addresses of this side's socket are loopback.
  std::string Begin(bool on_loopback);

  // Processes the peer's next message. The caller must send `answer` if it is not empty, even after
  // a failure. REQUIRES: Begin has been called.
  Status Take(std::string_view message, std::string* answer);

  bool done() const { return done_; }
  Role role() const { return role_; }
  Lane lane() const { return lane_; }

  // Whether TLS must follow, and its pre-shared key, which differs for each connection.
  // REQUIRES: done()
  bool NeedsTls() const;
  std::string TlsKey() const { return Mac("tls"); }

 private:
  std::string Mac(std::string_view purpose) const;
  std::string Proof(Role prover) const;
  bool IsProof(Role prover, std::string_view claimed) const;

  Role role_;
  std::string_view secret_;
  Encryption encryption_;
  std::string greeting_;
  std::string peer_greeting_;
  Lane lane_;
  bool done_ = false;
};

}  // namespace psctl
