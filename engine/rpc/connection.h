#pragma once

#include <uv.h>

#include <functional>
#include <optional>

#include "engine/rpc/frame_buffer.h"
#include "engine/rpc/handshake.h"
#include "engine/rpc/tls_session.h"

namespace psctl {

// Success, or kUnavailable with libuv's text for `code`.
Status UvStatus(int code);

class EventLoop;

// One TCP socket in an event loop. Start it with exactly one of Accept, Adopt and Connect. The peer
// is admitted after the Handshake, and after TLS's own handshake if the link is encrypted. So only
// a peer that has proved the secret reaches the TLS library.
class Connection final : public Link {
 public:
  // A listener closes a connection whose peer has not authenticated within this time.
  static constexpr uint64_t kHandshakeMilliseconds = 30'000;

  // Backpressure: a listener stops reading from a peer while this many bytes await sending to it.
  static constexpr size_t kMaxQueuedBytes = 2 * kMaxBodyBytes;

  // An authenticated data-lane socket that is being handed over to the data lane's thread. On a
  // plain link, `answer` is the last handshake message, which that thread must still send to the
  // peer. On an encrypted link, `tls` may already have received the first requests.
  struct Admitted {
    int socket;
    Handshake handshake;
    std::string answer;
    std::unique_ptr<TlsSession> tls;
  };
  using HandOver = std::function<void(Admitted)>;

  Connection(EventLoop& loop, Handshake handshake, Receiver* receiver);

  // `hand_over` must outlive the connection.
  void Accept(uv_stream_t* server, const HandOver* hand_over);
  void Adopt(Admitted admitted);
  void Connect(const sockaddr* address);

  char* Send(const google::protobuf::MessageLite& header, size_t body_bytes) override;

  // Closes asynchronously: the loop later calls the receiver's OnClose and destroys the connection.
  void Close(const Status& reason) override;

  void Flush();

 private:
  uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&socket_); }
  bool dials() const { return handshake_.role() == Handshake::Role::kDialer; }
  FrameBuffer& received() { return tls_ != nullptr ? tls_->received() : incoming_; }
  size_t ReadBytes() const;
  bool IsOnLoopback() const;
  void Start(int code);
  void SetReading(bool reading);
  void Deliver();
  Status TakeHandshake(const Frame& frame);
  Status NegotiateTls();
  void Admit(std::string answer);
  void Refuse(const Status& reason);
  void SendHandshake(std::string_view message);
  void WriteNow(std::span<char> bytes);
  void AskForFlush();
  void Closed();

  EventLoop& loop_;
  Receiver* const receiver_;
  const HandOver* hand_over_ = nullptr;
  Handshake handshake_;
  std::unique_ptr<TlsSession> tls_;  // Null on a plain link.
  uv_tcp_t socket_ = {};
  uv_timer_t timer_ = {};
  uv_connect_t connect_ = {};
  uv_write_t write_ = {};
  FrameBuffer incoming_;  // Decrypted.
  FrameBuffer queued_;    // Not yet encrypted.
  FrameBuffer writing_;   // Must stay unchanged until libuv's write callback runs.
  bool admitted_ = false;
  bool reading_ = false;
  bool unflushed_ = false;
  int open_handles_ = 2;
  std::optional<Status> close_reason_;
};

}  // namespace psctl
