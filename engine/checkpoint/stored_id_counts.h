// Training's shares of unknown ids, as checkpoints and models hold them.
#pragma once

#include "engine/batch/unknown_ids.h"
#include "engine/checkpoint/manifest.pb.h"

namespace psctl {

using StoredIdCounts = google::protobuf::RepeatedPtrField<proto::UnknownIds>;

// Adds the counts of a pass. Earlier ones weigh less, since a young model knows few ids.
void RecordUnknownIds(const Job& job, const IdCounts& pass, StoredIdCounts* stored);

TrainingShares SharesInTraining(const Job& job, const StoredIdCounts& stored);

}  // namespace psctl
