#include "engine/http/connection_table.h"

#include <sys/socket.h>

#include <algorithm>
#include <cmath>

namespace psctl {
namespace {

constexpr std::chrono::milliseconds kDeadlineCheckInterval(250);

// A well-behaved client sends its request within this time.
constexpr double kPromptSeconds = 1;

}  // namespace

ConnectionTable::ConnectionTable(const Clock& clock, Limits limits,
                                 std::function<void(CloseCause)> on_close)
    : clock_(clock),
      limits_(limits),
      on_close_(std::move(on_close)),
      timer_([this](const std::stop_token& stop) { EnforceDeadlines(stop); }) {}

void ConnectionTable::Enter(Connection& connection, State state, double seconds) {
  if (connection.state_ == State::kClosed) return;
  connection.state_ = state;
  connection.since_ = clock_.Now();
  connection.deadline_ = connection.since_ + seconds;
  connection.received_bytes_ = 0;
}

void ConnectionTable::Charge(Connection& connection, size_t bytes) {
  charged_bytes_ = charged_bytes_ - connection.charged_bytes_ + bytes;
  connection.charged_bytes_ = bytes;
}

void ConnectionTable::Close(Connection& connection) {
  shutdown(connection.socket_, SHUT_RDWR);
  Charge(connection, 0);
  Enter(connection, State::kClosed, HUGE_VAL);
  --open_;
}

// Prefers to evict the oldest untrusted connection. But if untrusted connections are few and
// recent, they are probably health checks or new clients that are about to send a request, so the
// oldest connection of any kind is evicted instead.
ConnectionTable::Connection* ConnectionTable::ChooseToClose() {
  Connection* oldest = nullptr;
  Connection* oldest_untrusted = nullptr;
  size_t untrusted = 0;
  for (Connection& each : connections_) {
    if (each.state_ == State::kHandling || each.state_ == State::kClosed) continue;
    if (oldest == nullptr || each.since_ < oldest->since_) oldest = &each;
    if (each.trusted_) continue;
    ++untrusted;
    if (oldest_untrusted == nullptr || each.since_ < oldest_untrusted->since_) {
      oldest_untrusted = &each;
    }
  }
  if (oldest_untrusted == nullptr) return oldest;
  const bool late = clock_.Now() - oldest_untrusted->since_ > kPromptSeconds;
  return late || untrusted > limits_.connections / 4 ? oldest_untrusted : oldest;
}

ConnectionTable::Connection& ConnectionTable::Add(int socket) {
  const MutexLock lock(mutex_);
  if (Connection* other = open_ >= limits_.connections ? ChooseToClose() : nullptr) {
    Close(*other);
    on_close_(CloseCause::kTooManyConnections);
  }
  Connection& connection = connections_.emplace_back();
  connection.place_ = std::prev(connections_.end());
  connection.socket_ = socket;
  Enter(connection, State::kIdle, kIdleSeconds);
  ++open_;
  return connection;
}

void ConnectionTable::Remove(Connection& connection) {
  const MutexLock lock(mutex_);
  if (connection.state_ != State::kClosed) --open_;
  Charge(connection, 0);
  connections_.erase(connection.place_);
}

void ConnectionTable::BeginRequest(Connection& connection) {
  const MutexLock lock(mutex_);
  Enter(connection, State::kReceiving, kGraceSeconds);
}

void ConnectionTable::CountReceived(Connection& connection, size_t bytes) {
  const MutexLock lock(mutex_);
  if (connection.state_ != State::kReceiving) return;
  connection.received_bytes_ += bytes;
  const double earned = static_cast<double>(connection.received_bytes_) / kMinBytesPerSecond;
  connection.deadline_ = std::min(clock_.Now(), connection.since_ + earned) + kGraceSeconds;
}

void ConnectionTable::BeginHandling(Connection& connection) {
  const MutexLock lock(mutex_);
  Enter(connection, State::kHandling, HUGE_VAL);
}

void ConnectionTable::BeginSending(Connection& connection, size_t bytes) {
  const MutexLock lock(mutex_);
  Charge(connection, 0);
  Enter(connection, State::kSending,
        kGraceSeconds + static_cast<double>(bytes) / kMinBytesPerSecond);
}

void ConnectionTable::EndRequest(Connection& connection) {
  const MutexLock lock(mutex_);
  Charge(connection, 0);
  Enter(connection, State::kIdle, kIdleSeconds);
}

void ConnectionTable::Trust(Connection& connection) {
  const MutexLock lock(mutex_);
  connection.trusted_ = true;
}

ConnectionTable::Connection* ConnectionTable::FindSlowUpload(double begun_before) {
  Connection* oldest = nullptr;
  for (Connection& each : connections_) {
    if (each.state_ == State::kReceiving && each.charged_bytes_ > 0 && each.since_ < begun_before) {
      oldest = &each;
      begun_before = each.since_;
    }
  }
  return oldest;
}

bool ConnectionTable::SetBodyBytes(Connection& connection, size_t bytes) {
  bytes -= std::min(bytes, kFreeBodyBytes);
  const MutexLock lock(mutex_);
  Charge(connection, 0);
  // A closed connection's thread is about to exit and free the body, so there is nothing to count.
  if (connection.state_ == State::kClosed) return true;
  while (charged_bytes_ + bytes > limits_.body_bytes) {
    Connection* slow = FindSlowUpload(std::min(connection.since_, clock_.Now() - kPromptSeconds));
    if (slow == nullptr) return false;
    Close(*slow);
    on_close_(CloseCause::kTooManyBytes);
  }
  Charge(connection, bytes);
  return true;
}

void ConnectionTable::EnforceDeadlines(const std::stop_token& stop) {
  while (SleepUnlessStopped(stop, kDeadlineCheckInterval)) {
    const MutexLock lock(mutex_);
    const double now = clock_.Now();
    for (Connection& each : connections_) {
      if (now < each.deadline_) continue;
      const bool had_request = each.state_ != State::kIdle;
      Close(each);
      if (had_request) on_close_(CloseCause::kTooSlow);
    }
  }
}

}  // namespace psctl
