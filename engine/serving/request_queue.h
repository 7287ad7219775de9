#pragma once

#include <functional>
#include <list>

#include "engine/base/clock.h"
#include "engine/base/mutex.h"

namespace psctl {

// Admission control: decides when each request is scored, and which are rejected. Thread-safe.
class RequestQueue {
 public:
  // This many requests, or one per thread if that is more, may always wait without a timeout. So a
  // few clients with slow requests are never rejected.
  static constexpr size_t kMinWaiting = 8;

  // Parsing needs many times a body's size in memory. So bodies above kLargeBytes are scored
  // concurrently only while their total is within kMaxLargeBytes; a larger body runs as the only
  // large request.
  static constexpr size_t kLargeBytes = 1 << 20;
  static constexpr size_t kMaxLargeBytes = 16 << 20;

  // `clock` must outlive the queue.
  RequestQueue(const Clock& clock, size_t threads, double max_wait_seconds)
      : clock_(clock), threads_(threads), max_wait_seconds_(max_wait_seconds) {}

  enum class Outcome {
    kDone,
    kOverloaded,  // The request waited too long, or was expected to.
    kAbandoned,   // `is_abandoned` returned true while the request waited.
  };

  // Calls `work` on this thread once it is the request's turn. `work` must not throw.
  Outcome Run(size_t body_bytes, const std::function<bool()>& is_abandoned,
              const std::function<void()>& work);

  size_t waiting() const;

 private:
  struct Ticket {
    size_t large_bytes = 0;  // 0 unless the body is large.
    bool admitted = false;
    CondVar wake;
  };

  Outcome Wait(Ticket& ticket, const std::function<bool()>& is_abandoned);

  void AdmitWaiting() PSCTL_REQUIRES(mutex_);
  void Leave(Ticket& ticket) PSCTL_REQUIRES(mutex_);

  const Clock& clock_;
  const size_t threads_;
  const double max_wait_seconds_;

  mutable Mutex mutex_;  // Also guards the fields of every Ticket.
  std::list<Ticket*> waiting_ PSCTL_GUARDED_BY(mutex_);
  size_t running_ PSCTL_GUARDED_BY(mutex_) = 0;
  size_t running_large_bytes_ PSCTL_GUARDED_BY(mutex_) = 0;
  // Of the work of recent requests that were not large.
  double mean_seconds_ PSCTL_GUARDED_BY(mutex_) = 0;
};

}  // namespace psctl
