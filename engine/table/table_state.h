#pragma once

#include "engine/base/mutex.h"
#include "engine/table/sweep_queue.h"

namespace psctl {

// What the threads of one SparseTable share: the one that trains it, those of its sweeps, and its
// cache's.
struct TableState {
  // `accessor` must outlive this.
  TableState(const Accessor& accessor, bool is_cache)
      : rows(accessor.layout()), sweeps(accessor, rows, is_cache) {}

  // Keeps the first failure, and wakes every thread that waits. Returns `status`.
  Status Fail(Status status) PSCTL_REQUIRES(mutex) {
    if (status.ok()) return status;
    if (failure.ok()) failure = status;
    changed.SignalAll();
    return status;
  }

  // Lock it as MutexLock(mutex, queue). A sweep locks it again as soon as it has let go, and would
  // otherwise keep training out from its first shard to its last.
  Mutex mutex;
  Mutex queue;
  CondVar changed;  // Signalled when a shard has been handed out, or a cache has fetched rows or
                    // made room.

  // Once this is set, the rows may be inconsistent, and every call fails.
  Status failure PSCTL_GUARDED_BY(mutex);
  ResidentRows rows PSCTL_GUARDED_BY(mutex);
  SweepQueue sweeps PSCTL_GUARDED_BY(mutex);
};

}  // namespace psctl
