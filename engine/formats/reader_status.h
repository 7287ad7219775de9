#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "engine/base/mutex.h"

namespace psctl {

// What the thread that reads training rows is doing, for whoever monitors the job. Thread-safe.
class ReaderStatus {
 public:
  enum class State {
    kReading,
    kWaiting,  // For the next split, as an online job does most of the time.
    kOverdue,  // A split is late, or the watched folders cannot be read.
  };

  struct Activity {
    State state = State::kReading;
    std::string description;  // Such as "waiting for logs/20141021/0000/_SUCCESS".
  };

  void Set(State state, std::string description) {
    const MutexLock lock(mutex_);
    activity_ = {state, std::move(description)};
    if (state == State::kReading) NoteProgress();
  }

  Activity activity() const {
    const MutexLock lock(mutex_);
    return activity_;
  }

  // Increments a counter whose only meaning is that it grows while the reader makes progress.
  void NoteProgress() { progress_.fetch_add(1, std::memory_order_relaxed); }
  uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }

 private:
  mutable Mutex mutex_;
  Activity activity_ PSCTL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> progress_ = 0;
};

}  // namespace psctl
