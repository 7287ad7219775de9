// What training has learnt about the features, as checkpoints and models store it: the share of
// unknown ids in each sparse feature, and the fitted scaling and bins of each dense one.
#pragma once

#include "engine/batch/unknown_ids.h"
#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"

namespace psctl {

using StoredIdCounts = google::protobuf::RepeatedPtrField<proto::UnknownIds>;

// Adds the counts of a pass. Earlier passes get less weight, since a new model knows few ids.
void RecordUnknownIds(const Job& job, const IdCounts& pass, StoredIdCounts* stored);

TrainingShares SharesInTraining(const Job& job, const StoredIdCounts& stored);

using StoredFits = google::protobuf::RepeatedPtrField<proto::StoredFit>;

// Returns the fits of the job's dense features and numeric heads, in their stored form.
StoredFits StoreFits(const Job& job);

// Gives each feature that needs a fit the stored fit with the same column, width and bins, if there
// is one, and each head that needs a fit the one with the same column, link and `given`. Returns
// false if such a fit is invalid.
[[nodiscard]] bool LoadFits(const StoredFits& stored, Job* job);

}  // namespace psctl
