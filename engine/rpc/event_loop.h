// The libuv side of the TCP transport. A loop and its connections belong to one thread at a time.
#pragma once

#include <uv.h>

#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/rpc/connection.h"

namespace psctl {

class EventLoop {
 public:
  // The limit on unauthenticated connections ("strangers"). A new connection beyond the limit
  // closes the oldest, so strangers can neither exhaust memory nor lock out legitimate peers.
  static constexpr size_t kMaxUnauthenticated = 1024;

  static Result<std::unique_ptr<EventLoop>> Create();

  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Calls Shutdown.
  ~EventLoop();

  uv_loop_t* get() { return &loop_; }
  size_t connections() const { return connections_.size(); }
  uint64_t ticks() const { return ticks_; }

  Connection& Add(Handshake handshake, Receiver* receiver);

  // A Connection calls these methods to tell the loop that its state has changed.
  void OnHandshakePending(Connection* connection);
  void NoteKnown(Connection* connection) { std::erase(unauthenticated_, connection); }
  void NoteUnflushed(Connection* connection) { unflushed_.push_back(connection); }
  void Remove(Connection* connection);

  // Waits for events and handles them.
  void RunOnce() { uv_run(&loop_, UV_RUN_ONCE); }

  // Makes RunOnce return. Any thread may call this, until Shutdown.
  void Wake() { uv_async_send(&wake_); }

  // Starts writing every connection's queued frames. The loop also does this before each wait.
  void Flush();

  // Closes every connection and every other handle, and runs their last callbacks.
  void Shutdown();

 private:
  EventLoop() = default;

  uv_loop_t loop_ = {};
  uv_prepare_t before_waiting_ = {};
  uv_timer_t tick_ = {};
  uv_async_t wake_ = {};
  bool open_ = false;
  uint64_t ticks_ = 0;
  std::unordered_map<Connection*, std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> unauthenticated_;  // Oldest first.
  std::vector<Connection*> unflushed_;
};

}  // namespace psctl
