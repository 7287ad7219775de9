// What training has learnt about the features, as checkpoints and models store it: the share of
// unknown ids in each sparse feature, and the fitted scaling and bins of each dense one.
#pragma once

#include "engine/batch/unknown_ids.h"
#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"

namespace psctl {

using StoredIdCounts = google::protobuf::RepeatedPtrField<proto::UnknownIds>;

// Adds the counts of a pass. Earlier ones weigh less, since a young model knows few ids.
void RecordUnknownIds(const Job& job, const IdCounts& pass, StoredIdCounts* stored);

TrainingShares SharesInTraining(const Job& job, const StoredIdCounts& stored);

using StoredFits = google::protobuf::RepeatedPtrField<proto::StoredFit>;

// Those that the job's features have.
StoredFits StoreFits(const Job& job);

// Gives each feature that needs a fit the stored one with its column, width and bins, if there is
// one. Returns false if that makes no sense.
[[nodiscard]] bool LoadFits(const StoredFits& stored, Job* job);

}  // namespace psctl
