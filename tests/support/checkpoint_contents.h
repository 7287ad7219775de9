#pragma once

#include "tests/support/files.h"

namespace psctl::test {

// The bytes of a checkpoint's nets and of its tables' rows, with their flags and in their order.
// Unlike its files, they do not depend on which checkpoints came before it. With `by_key`, a
// shard's rows are sorted, as a table on disk needs, since it keeps no order.
Tree CheckpointContents(const std::string& directory, FileSystem& files = Disk(),
                        bool by_key = false);

}  // namespace psctl::test
