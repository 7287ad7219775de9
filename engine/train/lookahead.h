#pragma once

#include <functional>
#include <optional>

#include "engine/base/mutex.h"
#include "engine/input/pass.h"

namespace psctl {

// Chooses the batches whose keys the workers announce ahead of time, so that tables on disk have
// their rows in memory when the turn comes. It runs on into the rows that are trained next.
// Thread-safe.
class Lookahead {
 public:
  struct Batch {
    const Pass* pass;
    size_t first_row;
  };

  // `following` returns the pass of the next phase run, or null if that is not known yet. It may
  // itself be null. `pass` must outlive this.
  Lookahead(const Job& job, const Pass& pass, std::function<const Pass*()> following);

  // Returns the next batch to announce, if a worker has just begun batch `current` and it is time.
  std::optional<Batch> Next(size_t current);

 private:
  const size_t batch_size_;
  const size_t lead_;  // In batches. It is 0 if no table is on disk.
  const Pass& pass_;
  const std::function<const Pass*()> following_;
  Mutex mutex_;
  size_t next_ PSCTL_GUARDED_BY(mutex_) = 0;
};

}  // namespace psctl
