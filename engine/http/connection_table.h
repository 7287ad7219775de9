#pragma once

#include <functional>
#include <list>
#include <thread>

#include "engine/base/clock.h"
#include "engine/base/mutex.h"

namespace psctl {

// Why a server closed a connection that its client had kept open.
enum class CloseCause {
  kTooSlow,             // A request or its response missed its deadline.
  kTooManyConnections,  // It was evicted to admit a new connection.
  kTooManyBytes,        // Its upload was slow, and another upload needed the memory.
};

// Enforces the timeouts of an HTTP server's connections, and chooses which to evict when there are
// too many connections or request bodies use too much memory. It closes a connection by shutting
// the socket down, which wakes the connection's thread. It never closes a connection whose request
// is being handled. Thread-safe.
class ConnectionTable {
 public:
  static constexpr double kIdleSeconds = 75;  // Load balancers usually hang up after 60.

  // A request times out if it stalls for kGraceSeconds, or if in total it takes longer than
  // kGraceSeconds + body size / kMinBytesPerSecond. The total limit also applies to a response.
  static constexpr double kGraceSeconds = 10;
  static constexpr double kMinBytesPerSecond = 64 << 10;

  // This many bytes of each body do not count towards Limits::body_bytes, so that large requests
  // cannot lock out small requests.
  static constexpr size_t kFreeBodyBytes = 64 << 10;

  struct Limits {
    size_t connections;
    size_t body_bytes;  // The total over all requests.
  };

  class Connection {
   private:
    friend class ConnectionTable;
    enum class State { kIdle, kReceiving, kHandling, kSending, kClosed };

    int socket_ = -1;
    State state_ = State::kIdle;
    bool trusted_ = false;
    double since_ = 0;  // When it entered its state.
    double deadline_ = 0;
    uint64_t received_bytes_ = 0;
    size_t charged_bytes_ = 0;
    std::list<Connection>::iterator place_;
  };

  // `clock` must outlive the table. `on_close` is called with the table's lock held.
  ConnectionTable(const Clock& clock, Limits limits, std::function<void(CloseCause)> on_close);

  // Registers a connection, evicting another if the table is full. The socket must stay open until
  // Remove.
  Connection& Add(int socket);
  void Remove(Connection& connection);

  // The server calls these methods, in this order, as a request progresses.
  void BeginRequest(Connection& connection);
  void CountReceived(Connection& connection, size_t bytes);
  void BeginHandling(Connection& connection);
  void BeginSending(Connection& connection, size_t bytes);
  void EndRequest(Connection& connection);

  // Marks the client as one that sends real requests. Untrusted connections are evicted first.
  void Trust(Connection& connection);

  // Records how many bytes of request body the connection has buffered. If that exceeds the memory
  // limit, closes slow uploads that began earlier. If there is still no room, records 0 bytes and
  // returns false.
  bool SetBodyBytes(Connection& connection, size_t bytes);

 private:
  using State = Connection::State;

  void Enter(Connection& connection, State state, double seconds) PSCTL_REQUIRES(mutex_);
  void Charge(Connection& connection, size_t bytes) PSCTL_REQUIRES(mutex_);
  void Close(Connection& connection) PSCTL_REQUIRES(mutex_);
  Connection* ChooseToClose() PSCTL_REQUIRES(mutex_);
  Connection* FindSlowUpload(double begun_before) PSCTL_REQUIRES(mutex_);

  void EnforceDeadlines(const std::stop_token& stop);

  const Clock& clock_;
  const Limits limits_;
  const std::function<void(CloseCause)> on_close_;

  Mutex mutex_;  // Also guards the fields of every Connection.
  std::list<Connection> connections_ PSCTL_GUARDED_BY(mutex_);
  size_t open_ PSCTL_GUARDED_BY(mutex_) = 0;  // Those that are not kClosed.
  size_t charged_bytes_ PSCTL_GUARDED_BY(mutex_) = 0;

  std::jthread timer_;
};

}  // namespace psctl
