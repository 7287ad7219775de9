// The record of the tables' sizes that each checkpoint takes over from the one before. So it
// outlives the checkpoints that are pruned, and follows a run that is rewound.
#pragma once

#include "engine/checkpoint/manifest.pb.h"

namespace psctl {

inline constexpr int kMaxGrowthPoints = 200;  // For each table.

using StoredGrowth = google::protobuf::RepeatedPtrField<proto::TableGrowth>;

// Returns the record of `earlier` for the tables that `saved` has, with their sizes in `saved`
// added, unless that is a cut. A full record loses a point where its points are closest, but never
// its first or its last. REQUIRES: `saved` lists its files.
StoredGrowth ExtendGrowth(const proto::Manifest& earlier, const proto::Manifest& saved);

}  // namespace psctl
