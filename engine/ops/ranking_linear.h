#pragma once

#include "engine/graph/op.h"
#include "engine/ops/linear_math.h"

namespace psctl {

// Returns the ranking form of the `linear` at `node`, or nullopt if its input has nothing in common
// among rows. The form multiplies the input's shared columns once for a request, and the columns
// that a `repeat` gives to all of a candidate's items once for that candidate.
std::optional<RankingForm> LinearForRanking(const LinearShape& layer, const Sharing& sharing,
                                            size_t node);

}  // namespace psctl
