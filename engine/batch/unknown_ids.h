// Counts of the ids of each feature that a model has never trained on. A share of unknown ids far
// above that in training is the only sign that ids are spelt differently, or that the model is out
// of date.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/batch/step.h"

namespace psctl {

struct IdCount {
  double share() const { return ids > 0 ? unknown / ids : 0; }

  // Whether the share is so far above training's that chance does not explain it.
  bool IsFarAbove(double training_share) const;

  double ids = 0;  // Counting repeats.
  double unknown = 0;
};

// Both vectors are indexed by slot. A training share is empty if none was recorded.
using IdCounts = std::vector<IdCount>;
using TrainingShares = std::vector<std::optional<double>>;

// Adds the ids of a step whose rows have been pulled. An id is unknown if its row is all zeros.
void CountUnknownIds(const Job& job, const Step& step, IdCounts* counts);

void AddIdCounts(const IdCounts& more, IdCounts* counts);

// Whether to report a slot's unknown ids. False for the bins of a dense feature.
inline bool ReportsUnknownIds(const Slot& slot) {
  return slot.sources[0].buckets != IdSource::Buckets::kFitted;
}

// Returns text such as "unknown ids: ad 100.0%, user 3.2%", or "" if no feature has unknown ids.
std::string DescribeUnknownIds(const Job& job, const IdCounts& counts);

// Returns a warning that names the features with far more unknown ids than in training, if any.
std::optional<std::string> WarnOfUnknownIds(const Job& job, const IdCounts& counts,
                                            const TrainingShares& training);

}  // namespace psctl
