#pragma once

#include <functional>

#include "engine/base/status.h"

namespace psctl {

// Runs a series of tasks on several threads, with the outcome of running them one after another.
// Each task has three steps. The tasks begin one at a time, do their work at the same time, and
// finish one at a time in the order in which they began.
struct OrderedTasks {
  // A task keeps its data in a slot of the caller's, which is its own from its beginning to its
  // finish. It begins and works on `thread`, and may finish on any thread.
  struct Task {
    size_t thread;  // Less than `threads`.
    size_t slot;    // Less than slots().
  };

  size_t slots() const { return threads * slots_per_thread; }

  // Returns when all tasks have finished, or else the failure of the first task that has one. A
  // task's steps end with its failure, and no later task finishes. An exception on any thread is
  // thrown here.
  Status Run() const;

  // This counts the caller's thread, which begins the first task. Each other thread is started only
  // when there is a task for it.
  size_t threads = 1;

  // With more than one, a thread can go on while its task waits for its turn to finish.
  size_t slots_per_thread = 2;

  // Returns whether another task follows this one. It may run while an earlier task finishes.
  std::function<Result<bool>(Task)> begin = nullptr;
  std::function<Status(Task)> work = nullptr;    // Optional.
  std::function<Status(Task)> finish = nullptr;  // Optional.
};

}  // namespace psctl
