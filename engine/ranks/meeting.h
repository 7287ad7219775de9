#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "engine/base/status.h"

namespace psctl {

// Where a rank's workers wait for each other, so that one of them can act for all. Thread-safe.
class Meeting {
 public:
  explicit Meeting(size_t members) : members_(members) {}

  // The last member to come runs its `business`, and all return that result.
  Status Attend(const std::function<Status()>& business) {
    std::unique_lock lock(mutex_);
    if (++present_ == members_ && !dissolved_) {
      result_ = business();
      present_ = 0;
      ++held_;
      changed_.notify_all();
      return result_;
    }
    const uint64_t before = held_;
    changed_.wait(lock, [&] { return held_ != before || dissolved_; });
    return held_ != before ? result_ : Check();
  }

  // A member has left, so nobody may wait for it.
  void Dissolve() {
    const std::lock_guard lock(mutex_);
    dissolved_ = true;
    changed_.notify_all();
  }

  Status Check() const { return dissolved_ ? Failed("a worker has left") : Status(); }

 private:
  const size_t members_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t present_ = 0;
  uint64_t held_ = 0;
  Status result_;
  std::atomic<bool> dissolved_ = false;
};

}  // namespace psctl
