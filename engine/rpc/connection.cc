#include "engine/rpc/connection.h"

#include <fcntl.h>
#include <google/protobuf/message_lite.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>

#include "engine/rpc/event_loop.h"

namespace psctl {
namespace {

// TCP keepalive eventually closes a connection whose peer has vanished, and stops the network from
// dropping an idle connection.
constexpr unsigned kKeepAliveSeconds = 60;

// The least room for one read. A plain read also has room for the rest of the current frame.
constexpr size_t kTlsDataReadBytes = 256 << 10;
constexpr size_t kTlsControlReadBytes = 4 << 10;
constexpr size_t kPlainDataReadBytes = 64 << 10;

// A socket that listens on IPv6 sees an IPv4 peer at a mapped address.
bool IsLoopbackAddress(const sockaddr_storage& name) {
  if (name.ss_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in&>(name).sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
  }
  const in6_addr& address = reinterpret_cast<const sockaddr_in6&>(name).sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&address) ||
         (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

// Many machines default to BBR, which spaces packets out with timers. Loopback has no queue to
// protect, and the timers cost a fifth of the kernel's time. Every user may choose Reno.
void StopPacing(const uv_tcp_t& socket) {
  constexpr std::string_view kAlgorithm = "reno";
  uv_os_fd_t id = -1;
  uv_fileno(reinterpret_cast<const uv_handle_t*>(&socket), &id);
  setsockopt(id, IPPROTO_TCP, TCP_CONGESTION, kAlgorithm.data(), kAlgorithm.size());
}

template <typename HandleOrRequest>
Connection& Owner(HandleOrRequest* object) {
  return *static_cast<Connection*>(object->data);
}

}  // namespace

Status UvStatus(int code) {
  if (code == UV_EOF) return Unavailable("the connection was closed");
  return code >= 0 ? Status() : Unavailable("{}", uv_strerror(code));
}

Connection::Connection(EventLoop& loop, Handshake handshake, Receiver* receiver)
    : loop_(loop), receiver_(receiver), handshake_(std::move(handshake)) {
  PSCTL_CHECK(uv_tcp_init(loop.get(), &socket_) == 0);
  PSCTL_CHECK(uv_timer_init(loop.get(), &timer_) == 0);
  socket_.data = timer_.data = connect_.data = write_.data = this;
}

void Connection::Accept(uv_stream_t* server, const HandOver* hand_over) {
  hand_over_ = hand_over;
  loop_.OnHandshakePending(this);
  uv_timer_start(
      &timer_, [](uv_timer_t* timer) { Owner(timer).Close(UvStatus(UV_ETIMEDOUT)); },
      kHandshakeMilliseconds, 0);
  Start(uv_accept(server, stream()));
}

void Connection::Adopt(Admitted admitted) {
  const int code = uv_tcp_open(&socket_, admitted.socket);
  if (code < 0) close(admitted.socket);
  admitted_ = true;
  tls_ = std::move(admitted.tls);
  Start(code);
  SendHandshake(admitted.answer);
  Deliver();
}

void Connection::Connect(const sockaddr* address) {
  const int code =
      uv_tcp_connect(&connect_, &socket_, address,
                     [](uv_connect_t* request, int result) { Owner(request).Start(result); });
  if (code < 0) Close(UvStatus(code));
}

bool Connection::IsOnLoopback() const {
  for (const auto get_name : {uv_tcp_getsockname, uv_tcp_getpeername}) {
    sockaddr_storage name = {};
    int length = sizeof name;
    const int code = get_name(&socket_, reinterpret_cast<sockaddr*>(&name), &length);
    if (code != 0 || !IsLoopbackAddress(name)) return false;
  }
  return true;
}

void Connection::Start(int code) {
  if (code < 0 || close_reason_) return Close(UvStatus(code));
  uv_tcp_nodelay(&socket_, 1);
  uv_tcp_keepalive(&socket_, 1, kKeepAliveSeconds);
  const bool is_on_loopback = IsOnLoopback();
  if (is_on_loopback) StopPacing(socket_);
  if (!admitted_) SendHandshake(handshake_.Begin(is_on_loopback));
  SetReading(true);
}

size_t Connection::ReadBytes() const {
  const bool bulky = admitted_ && handshake_.lane() == Lane::kData;
  if (tls_ != nullptr) return bulky ? kTlsDataReadBytes : kTlsControlReadBytes;
  return bulky ? kPlainDataReadBytes : Handshake::kMaxFrameBytes;
}

void Connection::SetReading(bool reading) {
  if (close_reason_ || reading == reading_) return;
  reading_ = reading;
  if (!reading) {
    uv_read_stop(stream());
    return;
  }
  const auto on_room = [](uv_handle_t* handle, size_t /*suggested*/, uv_buf_t* buffer) {
    Connection& self = Owner(handle);
    const std::span<char> room = self.received().ReceiveRoom(self.ReadBytes());
    *buffer = uv_buf_init(room.data(), static_cast<unsigned>(room.size()));
  };
  const auto on_read = [](uv_stream_t* stream, ssize_t bytes, const uv_buf_t* /*buffer*/) {
    if (bytes < 0) return Owner(stream).Close(UvStatus(static_cast<int>(bytes)));
    Owner(stream).received().Received(bytes);
    Owner(stream).Deliver();
    Owner(stream).Flush();  // Send the replies before handling other peers' requests.
  };
  if (const int code = uv_read_start(stream(), on_room, on_read); code < 0) Close(UvStatus(code));
}

void Connection::Deliver() {
  while (!close_reason_) {
    // Only the listener applies backpressure. If both sides did, they could deadlock.
    SetReading(dials() || queued_.size() + writing_.size() < kMaxQueuedBytes);
    if (!reading_) return;
    if (tls_ != nullptr && tls_->received().size() > 0) {
      const Status status = admitted_ ? tls_->Decrypt(&incoming_) : NegotiateTls();
      if (!status.ok()) Refuse(status);
      continue;
    }
    auto frame = incoming_.TakeFrame(admitted_ ? SIZE_MAX : Handshake::kMaxFrameBytes);
    if (!frame.ok()) return Refuse(frame.status());
    if (!frame->has_value()) return;
    const Status status = admitted_ ? receiver_->OnFrame(this, **frame) : TakeHandshake(**frame);
    if (!status.ok()) Refuse(status);
  }
}

Status Connection::TakeHandshake(const Frame& frame) {
  std::string answer;
  Status status = handshake_.Take(frame.body, &answer);
  if (handshake_.done() && !handshake_.NeedsTls()) {
    Admit(std::move(answer));
    return {};
  }
  SendHandshake(answer);
  if (!handshake_.done()) return status;
  // The peer waits for its turn, so someone else has added these bytes. They must not pass for
  // decrypted frames.
  if (incoming_.size() > 0) return Unavailable("plain bytes arrived on an encrypted link");
  PSCTL_ASSIGN(tls_, TlsSession::Create(handshake_.role(), handshake_.TlsKey()));
  return NegotiateTls();
}

Status Connection::NegotiateTls() {
  FrameBuffer to_send;
  PSCTL_ASSIGN(const bool complete, tls_->Negotiate(&to_send));
  WriteNow(to_send.bytes());
  if (complete) Admit("");
  return {};
}

void Connection::Admit(std::string answer) {
  if (close_reason_) return;
  if (!dials() && handshake_.lane() == Lane::kData) {
    uv_os_fd_t socket = -1;
    uv_fileno(reinterpret_cast<uv_handle_t*>(&socket_), &socket);
    socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (socket >= 0) (*hand_over_)({socket, handshake_, std::move(answer), std::move(tls_)});
    return Close(UvStatus(UV_EOF));
  }
  SendHandshake(answer);
  admitted_ = true;
  loop_.NoteKnown(this);
  uv_timer_stop(&timer_);
  AskForFlush();
}

void Connection::Refuse(const Status& reason) {
  if (!dials() && !admitted_) {
    sockaddr_storage peer = {};
    int length = sizeof peer;
    std::array<char, INET6_ADDRSTRLEN> name = {};
    if (uv_tcp_getpeername(&socket_, reinterpret_cast<sockaddr*>(&peer), &length) == 0) {
      uv_ip_name(reinterpret_cast<sockaddr*>(&peer), name.data(), name.size());
    }
    receiver_->OnRefused(reason.At(name.data()));
  }
  Close(reason);
}

void Connection::SendHandshake(std::string_view message) {
  if (message.empty()) return;
  FrameBuffer frame;
  message.copy(frame.AddFrame(0, message.size()).body, message.size());
  WriteNow(frame.bytes());
}

// Writes synchronously, so that a refusal is sent before the socket closes. The messages of both
// handshakes are small enough to fit in a new socket's send buffer.
void Connection::WriteNow(std::span<char> bytes) {
  if (bytes.empty() || close_reason_) return;
  const uv_buf_t buffer = uv_buf_init(bytes.data(), static_cast<unsigned>(bytes.size()));
  const int written = uv_try_write(stream(), &buffer, 1);
  if (written != static_cast<int>(buffer.len)) Close(UvStatus(written < 0 ? written : UV_ENOBUFS));
}

char* Connection::Send(const google::protobuf::MessageLite& header, size_t body_bytes) {
  const FrameBuffer::Room room = queued_.AddFrame(header.ByteSizeLong(), body_bytes);
  header.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(room.header));
  AskForFlush();
  return room.body;
}

void Connection::AskForFlush() {
  if (queued_.size() > 0 && !std::exchange(unflushed_, true)) loop_.NoteUnflushed(this);
}

void Connection::Flush() {
  unflushed_ = false;
  if (close_reason_ || !admitted_ || queued_.size() == 0 || writing_.size() > 0) return;
  if (tls_ == nullptr) {
    std::swap(queued_, writing_);
  } else {
    const Status status = tls_->Encrypt(queued_.bytes(), &writing_);
    queued_.Clear();
    if (!status.ok()) return Close(status);
  }
  uv_buf_t buffer = {};  // uv_buf_init would cut the length to 32 bits.
  buffer.base = writing_.bytes().data();
  buffer.len = writing_.size();
  const int code = uv_write(&write_, stream(), &buffer, 1, [](uv_write_t* request, int result) {
    Connection& self = Owner(request);
    self.writing_.Clear();
    if (result < 0) return self.Close(UvStatus(result));
    self.AskForFlush();
    if (!self.reading_) self.Deliver();
  });
  if (code < 0) Close(UvStatus(code));
}

void Connection::Close(const Status& reason) {
  if (close_reason_) return;
  close_reason_ = reason;
  loop_.NoteKnown(this);
  const auto on_close = [](uv_handle_t* handle) { Owner(handle).Closed(); };
  uv_close(reinterpret_cast<uv_handle_t*>(&socket_), on_close);
  uv_close(reinterpret_cast<uv_handle_t*>(&timer_), on_close);
}

void Connection::Closed() {
  if (--open_handles_ > 0) return;
  if (admitted_ || dials()) receiver_->OnClose(this, close_reason_.value_or(Status()));
  loop_.Remove(this);
}

}  // namespace psctl
