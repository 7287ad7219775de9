#pragma once

#include "engine/saved_model/model_format.h"
#include "engine/table/sweep.h"

namespace psctl {

// Writes a shard that SparseTable::BeginPublish has yielded to one server's part of a version.
// Fails with kDiverged if a value is not finite.
Status WriteVersionShard(const Accessor& accessor, size_t shard, SweptShard& swept,
                         ModelTableWriter* writer);

}  // namespace psctl
