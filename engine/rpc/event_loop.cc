#include "engine/rpc/event_loop.h"

#include <google/protobuf/message_lite.h>

#include <algorithm>

namespace psctl {
namespace {

template <typename HandleOrRequest>
Connection& Owner(HandleOrRequest* object) {
  return *static_cast<Connection*>(object->data);
}

}  // namespace

Status UvStatus(int code) {
  if (code == UV_EOF) return Unavailable("the connection was closed");
  return code >= 0 ? Status() : Unavailable("{}", uv_strerror(code));
}

Connection::Connection(EventLoop& loop, Handshake::Role role, std::string_view secret,
                       Receiver* receiver)
    : loop_(loop), role_(role), receiver_(receiver), handshake_(role, secret) {
  PSCTL_CHECK(uv_tcp_init(loop.get(), &socket_) == 0);
  PSCTL_CHECK(uv_timer_init(loop.get(), &timer_) == 0);
  socket_.data = timer_.data = connect_.data = write_.data = this;
  uv_update_time(loop.get());
  uv_timer_start(
      &timer_, [](uv_timer_t* timer) { Owner(timer).Close(UvStatus(UV_ETIMEDOUT)); },
      kHandshakeMilliseconds, 0);
}

void Connection::Accept(uv_stream_t* server) { Start(uv_accept(server, stream())); }

void Connection::Connect(const sockaddr* address, std::optional<Status>* outcome) {
  outcome_ = outcome;
  const int code =
      uv_tcp_connect(&connect_, &socket_, address,
                     [](uv_connect_t* request, int result) { Owner(request).Start(result); });
  if (code < 0) Close(UvStatus(code));
}

void Connection::Start(int code) {
  if (code < 0) return Close(UvStatus(code));
  uv_tcp_nodelay(&socket_, 1);
  SendHandshake(handshake_.Opening());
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
    const std::span<char> room = Owner(handle).incoming_.ReceiveRoom();
    *buffer = uv_buf_init(room.data(), static_cast<unsigned>(room.size()));
  };
  const auto on_read = [](uv_stream_t* stream, ssize_t bytes, const uv_buf_t* /*buffer*/) {
    if (bytes < 0) return Owner(stream).Close(UvStatus(static_cast<int>(bytes)));
    Owner(stream).incoming_.Received(bytes);
    Owner(stream).Deliver();
  };
  if (const int code = uv_read_start(stream(), on_room, on_read); code < 0) Close(UvStatus(code));
}

void Connection::Deliver() {
  while (!close_reason_) {
    // Only one side may hold back, or both could wait for the other to read.
    SetReading(role_ == Handshake::Role::kDialer ||
               queued_.size() + writing_.size() < kMaxQueuedBytes);
    if (!reading_) return;
    auto frame = incoming_.TakeFrame(handshake_.done() ? SIZE_MAX : Handshake::kMaxFrameBytes);
    if (!frame.ok()) return Close(frame.status());
    if (!frame->has_value()) return;
    const Status status = handshake_.done() ? receiver_->OnFrame(this, **frame) : Admit(**frame);
    if (!status.ok()) Close(status);
  }
}

Status Connection::Admit(const Frame& frame) {
  std::string answer;
  Status status = handshake_.Take(frame.body, &answer);
  SendHandshake(answer);
  if (handshake_.done()) {
    uv_timer_stop(&timer_);
    Report({});
  }
  return status;
}

void Connection::SendHandshake(std::string_view message) {
  if (message.empty()) return;
  message.copy(queued_.AddFrame(0, message.size()).body, message.size());
  Flush();  // At once, so that a refusal leaves before the socket closes.
}

void Connection::Report(const Status& outcome) {
  if (outcome_ != nullptr) *std::exchange(outcome_, nullptr) = outcome;
}

char* Connection::Send(const google::protobuf::MessageLite& header, size_t body_bytes) {
  const FrameBuffer::Room room = queued_.AddFrame(header.ByteSizeLong(), body_bytes);
  header.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(room.header));
  return room.body;
}

void Connection::Flush() {
  if (close_reason_ || queued_.size() == 0 || writing_.size() > 0) return;
  std::swap(queued_, writing_);
  uv_buf_t buffer = {};  // uv_buf_init would cut the length to 32 bits.
  buffer.base = writing_.bytes().data();
  buffer.len = writing_.size();
  const int code = uv_write(&write_, stream(), &buffer, 1, [](uv_write_t* request, int result) {
    Connection& self = Owner(request);
    self.writing_.Clear();
    if (result < 0) return self.Close(UvStatus(result));
    if (!self.reading_) self.Deliver();
  });
  if (code < 0) Close(UvStatus(code));
}

void Connection::Close(const Status& reason) {
  if (close_reason_) return;
  close_reason_ = reason;
  const auto on_close = [](uv_handle_t* handle) { Owner(handle).Closed(); };
  uv_close(reinterpret_cast<uv_handle_t*>(&socket_), on_close);
  uv_close(reinterpret_cast<uv_handle_t*>(&timer_), on_close);
}

void Connection::Closed() {
  if (--open_handles_ > 0) return;
  Report(*close_reason_);
  if (handshake_.done()) receiver_->OnClose(this, *close_reason_);
  loop_.Remove(this);
}

Result<std::unique_ptr<EventLoop>> EventLoop::Create() {
  std::unique_ptr<EventLoop> loop(new EventLoop);
  PSCTL_TRY(UvStatus(uv_loop_init(loop->get())).At("cannot start an event loop"));
  loop->open_ = true;
  loop->before_waiting_.data = loop.get();
  uv_prepare_init(loop->get(), &loop->before_waiting_);
  uv_prepare_start(&loop->before_waiting_,
                   [](uv_prepare_t* handle) { static_cast<EventLoop*>(handle->data)->Flush(); });
  uv_unref(reinterpret_cast<uv_handle_t*>(&loop->before_waiting_));
  return loop;
}

EventLoop::~EventLoop() { Shutdown(); }

Connection& EventLoop::AddConnection(Handshake::Role role, std::string_view secret,
                                     Receiver* receiver) {
  return connections_.emplace_back(*this, role, secret, receiver);
}

bool EventLoop::Has(const Connection* connection) const {
  return std::any_of(connections_.begin(), connections_.end(),
                     [connection](const Connection& each) { return &each == connection; });
}

void EventLoop::Remove(const Connection* connection) {
  connections_.remove_if([connection](const Connection& each) { return &each == connection; });
}

void EventLoop::Flush() {
  for (Connection& connection : connections_) connection.Flush();
}

void EventLoop::Shutdown() {
  if (!std::exchange(open_, false)) return;
  for (Connection& connection : connections_) connection.Close(UvStatus(UV_EOF));
  uv_walk(
      &loop_,
      [](uv_handle_t* handle, void* /*argument*/) {
        if (uv_is_closing(handle) == 0) uv_close(handle, nullptr);
      },
      nullptr);
  uv_run(&loop_, UV_RUN_DEFAULT);
  PSCTL_CHECK(uv_loop_close(&loop_) == 0);
}

}  // namespace psctl
