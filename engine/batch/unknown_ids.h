// How many of each feature's ids a model has never learnt anything about. A share that is far above
// training's is the one sign of ids that are spelt differently, or of a model that is out of date.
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

// Both are by slot. A share in training is missing if none is on record.
using IdCounts = std::vector<IdCount>;
using TrainingShares = std::vector<std::optional<double>>;

// Adds the ids of a step whose rows have been pulled. An id is unknown if its row is all zeros.
void CountUnknownIds(const Job& job, const Step& step, IdCounts* counts);

void AddIdCounts(const IdCounts& more, IdCounts* counts);

// Whether a slot is worth reporting, as the bins of a number are not.
inline bool ReportsUnknownIds(const Slot& slot) {
  return slot.sources[0].buckets != IdSource::Buckets::kFitted;
}

// "unknown ids: ad 100.0%, user 3.2%", for the features that have any; or nothing.
std::string DescribeUnknownIds(const Job& job, const IdCounts& counts);

// Names the features whose shares are far above training's, if there are any.
std::optional<std::string> WarnOfUnknownIds(const Job& job, const IdCounts& counts,
                                            const TrainingShares& training);

}  // namespace psctl
