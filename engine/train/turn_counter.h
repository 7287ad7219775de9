#pragma once

#include <optional>

#include "engine/base/mutex.h"
#include "engine/base/status.h"

namespace psctl {

// Hands out the turns of one phase run to a trainer's workers, and can end it early. In sync and
// collective mode a turn is a step, which every worker takes. Otherwise it is a batch, which the
// first free worker takes. Thread-safe.
class TurnCounter {
 public:
  // Hands out the turns from `first` up to `end`.
  TurnCounter(size_t first, size_t end, size_t workers, bool in_step)
      : first_(first), in_step_(in_step), end_(end), begun_(first), working_(workers) {}

  size_t first() const { return first_; }
  size_t end() const;

  // Returns a worker's next turn, if there is one. `taken` is how many it has had. It waits during
  // a pause.
  std::optional<size_t> Next(size_t taken);

  // Each worker calls this when it has ended.
  void Leave();

  // Keeps the first status that is a failure. After that, no more turns are handed out.
  void Fail(const Status& status);
  Status failure() const;

  // Waits for up to that long, and returns whether all workers have left.
  bool AwaitWorkers(std::chrono::duration<double> patience);

  // Hands out no new turn until EndAt. Returns the first turn that no worker has begun.
  size_t Pause();
  // Makes `end` the first turn not to hand out, and ends any pause. In step, it must not be one
  // that a worker of any trainer has begun.
  void EndAt(size_t end);

 private:
  const size_t first_;
  const bool in_step_;
  mutable Mutex mutex_;
  CondVar changed_;
  size_t end_ PSCTL_GUARDED_BY(mutex_);
  size_t begun_ PSCTL_GUARDED_BY(mutex_);
  size_t working_ PSCTL_GUARDED_BY(mutex_);
  bool paused_ PSCTL_GUARDED_BY(mutex_) = false;
  Status failure_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
