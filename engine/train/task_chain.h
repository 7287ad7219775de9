#pragma once

#include <functional>
#include <future>

#include "engine/base/status.h"

namespace psctl {

// Runs tasks in the background, one after another. After a task has failed, the later ones are
// skipped. The destructor waits for them all. Not thread-safe.
class TaskChain {
 public:
  void Add(std::function<Status()> task) {
    last_ = std::async(std::launch::async, [before = last_, task = std::move(task)]() mutable {
      // Both are let go here, or each task would keep all earlier ones alive.
      const std::function<Status()> own = std::move(task);
      if (const std::shared_future<Status> earlier = std::move(before); earlier.valid()) {
        PSCTL_TRY(earlier.get());
      }
      return own();
    });
  }

  bool is_busy() const {
    return last_.valid() && last_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

  // Waits for all tasks, and returns the first failure.
  Status Wait() const { return last_.valid() ? last_.get() : Status(); }

 private:
  std::shared_future<Status> last_;
};

}  // namespace psctl
