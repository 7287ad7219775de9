#pragma once

#include <vector>

#include "engine/base/mutex.h"
#include "engine/batch/step.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"
#include "engine/metrics/metrics.h"
#include "engine/metrics/moments.h"

namespace psctl {

// The measurements by which the gate screens a pass. Labels are counted in all rows, and everything
// else in the rows that were scored.
struct PassProfile {
  // A fraction, as two counts.
  struct Share {
    uint64_t part = 0;
    uint64_t whole = 0;
  };

  // Returns the share of positive rows for a head that is not numeric. A soft label counts in part.
  Share Positives(size_t head) const;

  // For each head: the labels that it is trained on. A numeric label is counted in spreads from its
  // center, and within limits, so that one outlier cannot move the mean far.
  std::vector<Moments> labels;
  std::vector<Share> labelled;  // For each head: rows with a value in its column.
  std::vector<Share> varying;   // For each dense feature: rows that differ from the row before.
  std::vector<Share> covered;   // For each slot: rows with an id.
  std::vector<Share> known;     // For each slot: ids, counting repeats, whose row is not all zeros.
  std::vector<uint8_t> has_several_new_ids;  // For each slot.
  std::vector<Scores>
      scores;  // For each head, by the served net, on the rows that it is trained on.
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
