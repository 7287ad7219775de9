// A net in a checkpoint: a file from each server, with a record for each block of weights and its
// optimizer state, and one for the data_norm statistics.
#pragma once

#include <string>

#include "engine/checkpoint/stored_files.h"
#include "engine/table/dense_table.h"

namespace psctl {

inline constexpr FileType kNetFile = {"PSCTLNET", 1, "checkpoint net"};

// Writes the share of `partition`, which `net` must hold. Fails with kDiverged if a value is not
// finite.
Result<proto::StoredFile> SaveNet(FileSystem& files, const std::string& path, DenseTable& net,
                                  Partition partition);

// Loads the share that `net` holds, regardless of how many servers saved the net.
Status LoadNet(FileSystem& files, const std::string& directory, const proto::StoredNet& stored,
               DenseTable* net);

// Reads the whole net without its optimizer state, and so needs no plugin.
Result<DenseValues> ReadNetValues(FileSystem& files, const std::string& directory,
                                  const proto::StoredNet& stored, const NetShape& shape);

}  // namespace psctl
