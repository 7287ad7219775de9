#pragma once

#include "engine/saved_model/versions.h"
#include "engine/table/sharding.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// Writes one server's part of one table of a version, and tells the accessor which rows were
// included. If `parent` is null, the part is for a base. Otherwise it has the differences from the
// rows that `parent` reads. So training need not track changes, and a version that the gate held
// back needs no special handling.
//
// Fails with kCorruption if `parent` is damaged.
Result<proto::StoredFile> WriteVersionPart(FileSystem& files, const std::string& path,
                                           SparseTable& table, Partition partition,
                                           ChainReader* parent);

}  // namespace psctl
