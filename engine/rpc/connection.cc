#include "engine/rpc/connection.h"

#include <fcntl.h>
#include <google/protobuf/message_lite.h>
#include <unistd.h>

#include <array>

#include "engine/rpc/event_loop.h"

namespace psctl {
namespace {

// TCP keepalive eventually closes a connection whose peer has vanished, and stops the network from
// dropping an idle connection.
constexpr unsigned kKeepAliveSeconds = 60;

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
  Start(uv_accept(server, stream()), handshake_.Opening());
}

void Connection::Adopt(int socket, std::string_view answer) {
  const int code = uv_tcp_open(&socket_, socket);
  if (code < 0) close(socket);
  admitted_ = true;
  Start(code, answer);
}

void Connection::Connect(const sockaddr* address) {
  const int code =
      uv_tcp_connect(&connect_, &socket_, address,
                     [](uv_connect_t* request, int result) { Owner(request).Start(result, ""); });
  if (code < 0) Close(UvStatus(code));
}

void Connection::Start(int code, std::string_view opening) {
  if (code < 0 || close_reason_) return Close(UvStatus(code));
  uv_tcp_nodelay(&socket_, 1);
  uv_tcp_keepalive(&socket_, 1, kKeepAliveSeconds);
  SendHandshake(opening);
  SetReading(true);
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
    const bool bulky = self.admitted_ && self.handshake_.lane() == Lane::kData;
    const std::span<char> room = bulky ? self.incoming_.ReceiveRoom()
                                       : self.incoming_.ReceiveRoom(Handshake::kMaxFrameBytes);
    *buffer = uv_buf_init(room.data(), static_cast<unsigned>(room.size()));
  };
  const auto on_read = [](uv_stream_t* stream, ssize_t bytes, const uv_buf_t* /*buffer*/) {
    if (bytes < 0) return Owner(stream).Close(UvStatus(static_cast<int>(bytes)));
    Owner(stream).incoming_.Received(bytes);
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
    auto frame = incoming_.TakeFrame(admitted_ ? SIZE_MAX : Handshake::kMaxFrameBytes);
    if (!frame.ok()) return Refuse(frame.status());
    if (!frame->has_value()) return;
    const Status status = admitted_ ? receiver_->OnFrame(this, **frame) : Admit(**frame);
    if (!status.ok()) Refuse(status);
  }
}

Status Connection::Admit(const Frame& frame) {
  std::string answer;
  Status status = handshake_.Take(frame.body, &answer);
  if (handshake_.done() && !dials() && handshake_.lane() == Lane::kData) {
    uv_os_fd_t socket = -1;
    uv_fileno(reinterpret_cast<uv_handle_t*>(&socket_), &socket);
    socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (socket >= 0) (*hand_over_)({socket, handshake_, answer});
    Close(UvStatus(UV_EOF));
    return {};
  }
  SendHandshake(answer);
  if (handshake_.done()) {
    admitted_ = true;
    loop_.NoteKnown(this);
    uv_timer_stop(&timer_);
    AskForFlush();
  }
  return status;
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

// Writes synchronously, so that a refusal is sent before the socket closes. The message is small
// enough to fit in a new socket's send buffer.
void Connection::SendHandshake(std::string_view message) {
  if (message.empty()) return;
  FrameBuffer frame;
  message.copy(frame.AddFrame(0, message.size()).body, message.size());
  const uv_buf_t buffer = uv_buf_init(frame.bytes().data(), static_cast<unsigned>(frame.size()));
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
  std::swap(queued_, writing_);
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
