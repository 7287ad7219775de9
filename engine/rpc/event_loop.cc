#include "engine/rpc/event_loop.h"

namespace psctl {

Result<std::unique_ptr<EventLoop>> EventLoop::Create() {
  constexpr const char* kPlace = "cannot start an event loop";
  constexpr auto kTick = static_cast<uint64_t>(1000 * kTickSeconds);
  std::unique_ptr<EventLoop> loop(new EventLoop);
  PSCTL_TRY(UvStatus(uv_loop_init(loop->get())).At(kPlace));
  loop->open_ = true;
  loop->before_waiting_.data = loop->tick_.data = loop.get();
  uv_prepare_init(loop->get(), &loop->before_waiting_);
  uv_prepare_start(&loop->before_waiting_,
                   [](uv_prepare_t* handle) { static_cast<EventLoop*>(handle->data)->Flush(); });
  uv_timer_init(loop->get(), &loop->tick_);
  const auto on_tick = [](uv_timer_t* timer) {
    auto* self = static_cast<EventLoop*>(timer->data);
    ++self->ticks_;
    self->Wake();  // libuv may run timers before it polls, and RunOnce would then block again.
  };
  uv_timer_start(&loop->tick_, on_tick, kTick, kTick);
  PSCTL_TRY(UvStatus(uv_async_init(loop->get(), &loop->wake_, nullptr)).At(kPlace));
  return loop;
}

EventLoop::~EventLoop() { Shutdown(); }

Connection& EventLoop::Add(Handshake handshake, Receiver* receiver) {
  auto made = std::make_unique<Connection>(*this, std::move(handshake), receiver);
  Connection* connection = made.get();
  connections_.emplace(connection, std::move(made));
  return *connection;
}

void EventLoop::OnHandshakePending(Connection* connection) {
  unauthenticated_.push_back(connection);
  if (unauthenticated_.size() > kMaxUnauthenticated) {
    unauthenticated_.front()->Close(Unavailable("too many strangers"));
  }
}

void EventLoop::Remove(Connection* connection) {
  std::erase(unflushed_, connection);
  connections_.erase(connection);
}

void EventLoop::Flush() {
  for (Connection* connection : unflushed_) connection->Flush();
  unflushed_.clear();
}

void EventLoop::Shutdown() {
  if (!std::exchange(open_, false)) return;
  for (const auto& [connection, owner] : connections_) connection->Close(UvStatus(UV_EOF));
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
