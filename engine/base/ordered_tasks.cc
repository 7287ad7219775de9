#include "engine/base/ordered_tasks.h"

#include <deque>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/mutex.h"

namespace psctl {
namespace {

class OrderedRun {
 public:
  explicit OrderedRun(const OrderedTasks& tasks) : tasks_(tasks), slots_(tasks.slots()) {}

  Status Run() {
    RunThread(0);
    std::vector<std::thread> helpers;
    {
      const MutexLock turn(begin_mutex_);
      helpers.swap(helpers_);
    }
    for (std::thread& helper : helpers) helper.join();
    const MutexLock lock(mutex_);
    if (exception_) std::rethrow_exception(exception_);
    return failure_;
  }

 private:
  using Task = OrderedTasks::Task;

  struct Slot {
    bool taken = false;
    std::optional<Status> outcome;  // Set once the task only has to finish.
  };

  void RunThread(size_t thread) {
    try {
      while (RunTask(thread)) continue;
    } catch (...) {
      const MutexLock lock(mutex_);
      exception_ = std::current_exception();
      End();
    }
  }

  // Returns false if there is no task left.
  bool RunTask(size_t thread) {
    const Task task = {thread, AwaitSlot(thread)};
    Status status;
    {
      const MutexLock turn(begin_mutex_);
      if (!Enter(task)) return false;
      auto more = tasks_.begin(task);
      status = more.status();
      if (!more.ok() || !*more) {
        const MutexLock lock(mutex_);
        End();
      } else if (const size_t next = helpers_.size() + 1; next < tasks_.threads) {
        helpers_.emplace_back([this, next] { RunThread(next); });
      }
    }
    if (status.ok() && tasks_.work) status = tasks_.work(task);
    Complete(task, std::move(status));
    return true;
  }

  // Prefers the thread's first slot, whose data is the most likely to be in its cache.
  size_t AwaitSlot(size_t thread) {
    const size_t first = thread * tasks_.slots_per_thread;
    for (MutexLock lock(mutex_); !ended_; changed_.Wait(lock)) {
      for (size_t slot = first; slot < first + tasks_.slots_per_thread; ++slot) {
        if (!slots_[slot].taken) return slot;
      }
    }
    return first;
  }

  bool Enter(Task task) {
    const MutexLock lock(mutex_);
    if (ended_) return false;
    slots_[task.slot].taken = true;
    unfinished_.push_back(task);
    return true;
  }

  void End() PSCTL_REQUIRES(mutex_) {
    ended_ = true;
    changed_.SignalAll();
  }

  // Finishes every task whose turn has come, unless another thread is already doing that.
  void Complete(Task task, Status outcome) {
    MutexLock lock(mutex_);
    if (!outcome.ok()) End();
    slots_[task.slot].outcome = std::move(outcome);
    if (std::exchange(finishing_, true)) return;
    while (failure_.ok() && !unfinished_.empty() && slots_[unfinished_.front().slot].outcome) {
      const Task next = unfinished_.front();
      Status status = *slots_[next.slot].outcome;
      lock.Unlock();
      if (status.ok() && tasks_.finish) status = tasks_.finish(next);
      lock.Lock();
      unfinished_.pop_front();
      slots_[next.slot] = {};
      failure_ = std::move(status);
      ended_ = ended_ || !failure_.ok();
      changed_.SignalAll();
    }
    finishing_ = false;
  }

  const OrderedTasks& tasks_;

  Mutex begin_mutex_;  // Held while a task begins. Take it before mutex_.
  std::vector<std::thread> helpers_ PSCTL_GUARDED_BY(begin_mutex_);

  Mutex mutex_;
  CondVar changed_;
  std::vector<Slot> slots_ PSCTL_GUARDED_BY(mutex_);
  std::deque<Task> unfinished_ PSCTL_GUARDED_BY(mutex_);
  bool ended_ PSCTL_GUARDED_BY(mutex_) = false;  // Whether no more tasks may begin.
  bool finishing_ PSCTL_GUARDED_BY(mutex_) = false;
  Status failure_ PSCTL_GUARDED_BY(mutex_);
  std::exception_ptr exception_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace

Status OrderedTasks::Run() const {
  PSCTL_CHECK(slots() > 0);
  return OrderedRun(*this).Run();
}

}  // namespace psctl
