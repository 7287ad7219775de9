#include "engine/serving/request_queue.h"

#include <algorithm>
#include <cmath>

namespace psctl {
namespace {

// How often a waiting request checks whether its client is still connected.
constexpr double kAbandonCheckSeconds = 0.05;

// The weight of the latest request in the moving average of scoring time.
constexpr double kLatestWeight = 1.0 / 16;

}  // namespace

size_t RequestQueue::waiting() const {
  const MutexLock lock(mutex_);
  return waiting_.size();
}

// Admits requests in order of arrival, except that small requests overtake large requests that are
// waiting for memory.
void RequestQueue::AdmitWaiting() {
  bool large_waits = false;
  for (auto each = waiting_.begin(); each != waiting_.end() && running_ < threads_;) {
    Ticket& ticket = **each;
    const bool fits =
        running_large_bytes_ == 0 || running_large_bytes_ + ticket.large_bytes <= kMaxLargeBytes;
    if (ticket.large_bytes > 0 && (large_waits || !fits)) {
      large_waits = true;
      ++each;
      continue;
    }
    each = waiting_.erase(each);
    ++running_;
    running_large_bytes_ += ticket.large_bytes;
    ticket.admitted = true;
    ticket.wake.Signal();
  }
}

void RequestQueue::Leave(Ticket& ticket) {
  if (ticket.admitted) {
    --running_;
    running_large_bytes_ -= ticket.large_bytes;
  } else {
    waiting_.remove(&ticket);
  }
  AdmitWaiting();
}

// Returns kDone if the request may run. Otherwise it has left the queue.
RequestQueue::Outcome RequestQueue::Wait(Ticket& ticket,
                                         const std::function<bool()>& is_abandoned) {
  MutexLock lock(mutex_);
  waiting_.push_back(&ticket);
  AdmitWaiting();
  if (ticket.admitted) return Outcome::kDone;

  double deadline = HUGE_VAL;
  if (waiting_.size() > std::max(kMinWaiting, threads_)) {
    const double expected_seconds =
        mean_seconds_ * static_cast<double>(waiting_.size()) / static_cast<double>(threads_);
    deadline = clock_.Now() + (expected_seconds > max_wait_seconds_ ? 0 : max_wait_seconds_);
  }
  Outcome outcome = Outcome::kOverloaded;
  for (double left = 0; (left = deadline - clock_.Now()) > 0 || ticket.admitted;) {
    const auto next_check =
        CondVar::After(std::chrono::duration<double>(std::min(left, kAbandonCheckSeconds)));
    while (!ticket.admitted && ticket.wake.WaitUntil(lock, next_check)) continue;
    const bool admitted = ticket.admitted;
    lock.Unlock();
    const bool abandoned = is_abandoned();
    if (admitted && !abandoned) return Outcome::kDone;
    lock.Lock();
    if (abandoned) {
      outcome = Outcome::kAbandoned;
      break;
    }
  }
  Leave(ticket);
  return outcome;
}

RequestQueue::Outcome RequestQueue::Run(size_t body_bytes,
                                        const std::function<bool()>& is_abandoned,
                                        const std::function<void()>& work) {
  Ticket ticket;
  ticket.large_bytes = body_bytes > kLargeBytes ? body_bytes : 0;
  if (const Outcome outcome = Wait(ticket, is_abandoned); outcome != Outcome::kDone) return outcome;
  const double started = clock_.Now();
  work();
  const double seconds = clock_.Now() - started;
  const MutexLock lock(mutex_);
  if (ticket.large_bytes == 0) mean_seconds_ += kLatestWeight * (seconds - mean_seconds_);
  Leave(ticket);
  return Outcome::kDone;
}

}  // namespace psctl
