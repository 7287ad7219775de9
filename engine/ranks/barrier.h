#pragma once

#include <atomic>
#include <functional>

#include "engine/base/mutex.h"
#include "engine/base/status.h"

namespace psctl {

// A barrier with a completion step, like std::barrier, which can also fail or be aborted.
// Thread-safe.
class Barrier {
 public:
  explicit Barrier(size_t members) : members_(members) {}

  // The last member to arrive runs its `action`, and every member returns that action's result.
  Status ArriveAndWait(const std::function<Status()>& action) {
    MutexLock lock(mutex_);
    if (++present_ == members_ && !aborted_) {
      result_ = action();
      present_ = 0;
      ++held_;
      changed_.SignalAll();
      return result_;
    }
    const uint64_t before = held_;
    while (held_ == before && !aborted_) changed_.Wait(lock);
    return held_ != before ? result_ : Check();
  }

  // Call it when a member leaves. Current and later waits then fail.
  void Abort() {
    const MutexLock lock(mutex_);
    aborted_ = true;
    changed_.SignalAll();
  }

  Status Check() const { return aborted_ ? Failed("a worker has left") : Status(); }

 private:
  const size_t members_;
  Mutex mutex_;
  CondVar changed_;
  size_t present_ PSCTL_GUARDED_BY(mutex_) = 0;
  uint64_t held_ PSCTL_GUARDED_BY(mutex_) = 0;
  Status result_ PSCTL_GUARDED_BY(mutex_);
  std::atomic<bool> aborted_ = false;
};

}  // namespace psctl
