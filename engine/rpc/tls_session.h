#pragma once

#include <gnutls/gnutls.h>

#include <memory>
#include <string>

#include "engine/rpc/frame_buffer.h"
#include "engine/rpc/handshake.h"

namespace psctl {

// One end of a TLS 1.3 connection with a pre-shared key. An ephemeral key exchange keeps recorded
// traffic private even if the key leaks later, and GnuTLS replaces the traffic keys before they
// wear out. The session does no I/O: it reads from received(), and appends what must be sent to a
// buffer of the caller's. For one thread at a time. After a failure, only the destructor may be
// called.
class TlsSession {
 public:
  static Result<std::unique_ptr<TlsSession>> Create(Handshake::Role role, std::string key);

  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // The caller adds the peer's bytes to this buffer.
  FrameBuffer& received() { return received_; }

  // Takes TLS's handshake as far as the received bytes allow. Returns whether it is complete.
  Result<bool> Negotiate(FrameBuffer* to_send);

  // REQUIRES: Negotiate has returned true.
  Status Encrypt(std::span<const char> plain, FrameBuffer* to_send);

  // Consumes all received bytes, and appends the contents of the complete records to `plain`.
  // REQUIRES: Negotiate has returned true.
  Status Decrypt(FrameBuffer* plain);

 private:
  explicit TlsSession(std::string key) : key_(std::move(key)) {}

  Status Configure(Handshake::Role role);
  Status SetListenerKey();
  Status SetDialerKey();
  static ssize_t Push(void* self, const void* bytes, size_t size);
  static ssize_t Pull(void* self, void* bytes, size_t size);

  std::string key_;
  gnutls_session_t session_ = nullptr;
  gnutls_psk_server_credentials_t listener_credentials_ = nullptr;
  gnutls_psk_client_credentials_t dialer_credentials_ = nullptr;
  FrameBuffer received_;
  FrameBuffer* to_send_ = nullptr;  // The argument of the call in progress, if it has one.
};

}  // namespace psctl
