#pragma once

#include <vector>

#include "engine/base/mutex.h"
#include "engine/batch/step.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"
#include "engine/metrics/metrics.h"

namespace psctl {

// What the gate judges a pass by. Labels are counted in all rows, and the rest in those that were
// scored.
struct PassProfile {
  // So many of so many.
  struct Share {
    uint64_t part = 0;
    uint64_t whole = 0;
  };

  std::vector<Share> positives;  // For each head: rows.
  std::vector<Share> varying;    // For each dense feature: rows that differ from the row before.
  std::vector<Share> covered;    // For each slot: rows with an id.
  std::vector<Share> known;  // For each slot: ids, counting repeats, whose row is not all zeros.
  std::vector<uint8_t> has_several_new_ids;  // For each slot.
  std::vector<Scores> scores;                // For each head, by the served net.
};

// Counts for a PassProfile, all but its scores.
class PassProfiler {
 public:
  // `job` must outlive the profiler.
  PassProfiler(const Job& job, const Pass& pass);

  // Thread-safe. REQUIRES: the step's rows have been pulled.
  void Add(const Step& step);

  // All trainers call this. The first gets the sum of their counts, and the others zeros.
  Result<PassProfile> Finish(Group& group);

 private:
  PassProfile Zeros() const;

  const Job& job_;
  Mutex mutex_;
  PassProfile profile_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
