#pragma once

#include <vector>

#include "engine/base/mutex.h"
#include "engine/batch/step.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"
#include "engine/metrics/metrics.h"

namespace psctl {

// The measurements by which the gate screens a pass. Labels are counted in all rows, and everything
// else in the rows that were scored.
struct PassProfile {
  // A fraction, as two counts.
  struct Share {
    uint64_t part = 0;
    uint64_t whole = 0;
  };

  std::vector<Share> positives;  // For each head: positive rows.
  std::vector<Share> varying;    // For each dense feature: rows that differ from the row before.
  std::vector<Share> covered;    // For each slot: rows with an id.
  std::vector<Share> known;  // For each slot: ids, counting repeats, whose row is not all zeros.
  std::vector<uint8_t> has_several_new_ids;  // For each slot.
  std::vector<Scores> scores;                // For each head, by the served net.
};

// Collects the counts of a PassProfile, which is everything except its scores.
class PassProfiler {
 public:
  // `job` must outlive the profiler.
  PassProfiler(const Job& job, const Pass& pass);

  // Thread-safe. REQUIRES: the step's rows have been pulled.
  void Add(const Step& step);

  // All trainers call this. Trainer 0 gets the sum of all counts, and the others get zeros.
  Result<PassProfile> Finish(Group& group);

 private:
  PassProfile Zeros() const;

  const Job& job_;
  Mutex mutex_;
  PassProfile profile_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
