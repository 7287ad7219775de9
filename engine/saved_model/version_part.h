#pragma once

#include "engine/saved_model/versions.h"
#include "engine/table/sharding.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// Writes one server's part of one table of a version, and tells the accessor which rows it took.
// Without `parent`, that is a base. With it, it is the difference from what that reads, so
// training needs no record of changes, and a version that was held back needs no care.
//
// Fails as kCorruption if `parent` is damaged.
Result<proto::StoredFile> WriteVersionPart(FileSystem& files, const std::string& path,
                                           SparseTable& table, Partition partition,
                                           ChainReader* parent);

}  // namespace psctl
