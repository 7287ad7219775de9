#include "engine/rpc/tls_session.h"

#include <algorithm>
#include <cerrno>

#include "engine/base/bytes.h"

namespace psctl {
namespace {

// ECDHE-PSK without plain PSK makes the ephemeral key exchange mandatory.
constexpr const char* kLinkPriorities =
    "NONE:+VERS-TLS1.3:+ECDHE-PSK:+GROUP-X25519:+GROUP-SECP256R1:+AES-128-GCM:+AEAD:+SIGN-ALL";

constexpr size_t kMaxTlsHandshakeBytes = 4096;
constexpr size_t kMaxTlsRecordBytes = 16 << 10;

// Both sides have proved the secret before TLS begins, so a failure is most likely the network's
// doing. kUnavailable lets the job connect again.
Status TlsStatus(ssize_t code) {
  if (code >= 0) return {};
  if (code == GNUTLS_E_DECRYPTION_FAILED) return Unavailable("bytes were changed on the way");
  return Unavailable("TLS failed: {}", gnutls_strerror(static_cast<int>(code)));
}

}  // namespace

Result<std::unique_ptr<TlsSession>> TlsSession::Create(Handshake::Role role, std::string key) {
  std::unique_ptr<TlsSession> session(new TlsSession(std::move(key)));
  PSCTL_TRY(session->Configure(role));
  return session;
}

TlsSession::~TlsSession() {
  if (session_ != nullptr) gnutls_deinit(session_);
  if (listener_credentials_ != nullptr) gnutls_psk_free_server_credentials(listener_credentials_);
  if (dialer_credentials_ != nullptr) gnutls_psk_free_client_credentials(dialer_credentials_);
}

Status TlsSession::Configure(Handshake::Role role) {
  const bool listens = role == Handshake::Role::kListener;
  PSCTL_TRY(TlsStatus(gnutls_init(
      &session_, (listens ? GNUTLS_SERVER : GNUTLS_CLIENT) | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS)));
  PSCTL_TRY(TlsStatus(gnutls_priority_set_direct(session_, kLinkPriorities, nullptr)));
  gnutls_transport_set_ptr(session_, this);
  gnutls_transport_set_push_function(session_, Push);
  gnutls_transport_set_pull_function(session_, Pull);
  gnutls_handshake_set_timeout(session_, 0);  // The connection has a timer.
  gnutls_handshake_set_max_packet_length(session_, kMaxTlsHandshakeBytes);
  return listens ? SetListenerKey() : SetDialerKey();
}

Status TlsSession::SetListenerKey() {
  PSCTL_TRY(TlsStatus(gnutls_psk_allocate_server_credentials(&listener_credentials_)));
  gnutls_psk_set_server_credentials_function(
      listener_credentials_,
      [](gnutls_session_t session, const char* /*name*/, gnutls_datum_t* key) {
        const std::string& own = static_cast<TlsSession*>(gnutls_transport_get_ptr(session))->key_;
        key->data = static_cast<unsigned char*>(gnutls_malloc(own.size()));  // GnuTLS frees it.
        if (key->data == nullptr) return -1;
        key->size = own.copy(reinterpret_cast<char*>(key->data), own.size());
        return 0;
      });
  return TlsStatus(gnutls_credentials_set(session_, GNUTLS_CRD_PSK, listener_credentials_));
}

Status TlsSession::SetDialerKey() {
  PSCTL_TRY(TlsStatus(gnutls_psk_allocate_client_credentials(&dialer_credentials_)));
  const gnutls_datum_t key = {Unsigned(key_), static_cast<unsigned>(key_.size())};
  PSCTL_TRY(TlsStatus(
      gnutls_psk_set_client_credentials(dialer_credentials_, "psctl", &key, GNUTLS_PSK_KEY_RAW)));
  return TlsStatus(gnutls_credentials_set(session_, GNUTLS_CRD_PSK, dialer_credentials_));
}

ssize_t TlsSession::Push(void* self, const void* bytes, size_t size) {
  auto& session = *static_cast<TlsSession*>(self);
  if (session.to_send_ == nullptr) {
    gnutls_transport_set_errno(session.session_, EIO);
    return -1;
  }
  std::copy_n(static_cast<const char*>(bytes), size, session.to_send_->ReceiveRoom(size).data());
  session.to_send_->Received(size);
  return static_cast<ssize_t>(size);
}

ssize_t TlsSession::Pull(void* self, void* bytes, size_t size) {
  auto& session = *static_cast<TlsSession*>(self);
  size = std::min(size, session.received_.size());
  if (size == 0) {
    gnutls_transport_set_errno(session.session_, EAGAIN);
    return -1;
  }
  std::copy_n(session.received_.bytes().data(), size, static_cast<char*>(bytes));
  session.received_.Discard(size);
  return static_cast<ssize_t>(size);
}

Result<bool> TlsSession::Negotiate(FrameBuffer* to_send) {
  to_send_ = to_send;
  int code = gnutls_handshake(session_);
  while (code == GNUTLS_E_AGAIN && received_.size() > 0) code = gnutls_handshake(session_);
  if (code == GNUTLS_E_AGAIN) return false;
  PSCTL_TRY(TlsStatus(code));
  return true;
}

Status TlsSession::Encrypt(std::span<const char> plain, FrameBuffer* to_send) {
  to_send_ = to_send;
  while (!plain.empty()) {
    const ssize_t sent = gnutls_record_send(session_, plain.data(), plain.size());
    PSCTL_TRY(TlsStatus(sent));
    plain = plain.subspan(sent);
  }
  return {};
}

Status TlsSession::Decrypt(FrameBuffer* plain) {
  to_send_ = nullptr;
  // The room always fits a whole record, so GnuTLS keeps no decrypted bytes back.
  while (received_.size() > 0) {
    const std::span<char> room = plain->ReceiveRoom(kMaxTlsRecordBytes);
    const ssize_t size = gnutls_record_recv(session_, room.data(), room.size());
    // GnuTLS also returns this after a key update, when more records may be waiting.
    if (size == GNUTLS_E_AGAIN) continue;
    if (size == 0) return Unavailable("the connection was closed");
    PSCTL_TRY(TlsStatus(size));
    plain->Received(size);
  }
  return {};
}

}  // namespace psctl
