// The libuv side of the TCP transport. A loop and its connections belong to one thread at a time.
#pragma once

#include <uv.h>

#include <list>
#include <memory>

#include "engine/rpc/frame_buffer.h"
#include "engine/rpc/handshake.h"
#include "engine/rpc/transport.h"

namespace psctl {

// Success, or kUnavailable with libuv's text for `code`.
Status UvStatus(int code);

class EventLoop;

class Connection final : public Link {
 public:
  // A peer that has not proved the secret by then is dropped.
  static constexpr uint64_t kHandshakeMilliseconds = 30'000;

  // A listener takes no more frames from a peer while it has this much left to write to it.
  static constexpr size_t kMaxQueuedBytes = 2 * kMaxBodyBytes;

  Connection(EventLoop& loop, Handshake::Role role, std::string_view secret, Receiver* receiver);

  void Accept(uv_stream_t* server);

  // `*outcome` is set once the peer is admitted, or the connection has failed.
  void Connect(const sockaddr* address, std::optional<Status>* outcome);

  char* Send(const google::protobuf::MessageLite& header, size_t body_bytes) override;

  void Flush();

  // The loop destroys the connection later, after telling the receiver.
  void Close(const Status& reason);

 private:
  uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&socket_); }
  void Start(int code);
  void SetReading(bool reading);
  void Deliver();
  Status Admit(const Frame& frame);
  void SendHandshake(std::string_view message);
  void Report(const Status& outcome);
  void Closed();

  EventLoop& loop_;
  const Handshake::Role role_;
  Receiver* const receiver_;
  Handshake handshake_;
  uv_tcp_t socket_ = {};
  uv_timer_t timer_ = {};
  uv_connect_t connect_ = {};
  uv_write_t write_ = {};
  FrameBuffer incoming_;
  FrameBuffer queued_;
  FrameBuffer writing_;  // libuv holds these bytes until its callback.
  bool reading_ = false;
  int open_handles_ = 2;
  std::optional<Status>* outcome_ = nullptr;
  std::optional<Status> close_reason_;
};

class EventLoop {
 public:
  static Result<std::unique_ptr<EventLoop>> Create();

  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Calls Shutdown.
  ~EventLoop();

  uv_loop_t* get() { return &loop_; }
  size_t connections() const { return connections_.size(); }

  Connection& AddConnection(Handshake::Role role, std::string_view secret, Receiver* receiver);
  bool Has(const Connection* connection) const;
  void Remove(const Connection* connection);

  // Waits for events and handles them.
  void RunOnce() { uv_run(&loop_, UV_RUN_ONCE); }

  // Flushes every connection. The loop does so itself before it waits.
  void Flush();

  // Closes every connection and every other handle, and runs their last callbacks.
  void Shutdown();

 private:
  EventLoop() = default;

  uv_loop_t loop_ = {};
  uv_prepare_t before_waiting_ = {};
  bool open_ = false;
  std::list<Connection> connections_;
};

}  // namespace psctl
