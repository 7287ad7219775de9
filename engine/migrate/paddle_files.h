#pragma once

#include <string>
#include <vector>

#include "engine/base/file_system.h"

namespace psctl {

// A sparse table as PaddlePaddle saves it: a file for each shard, named part-SERVER-SHARD.
struct PaddleTable {
  std::string directory;
  std::vector<std::string> shards;  // Paths, by the shard's number.
};

// `directory` is a table's own, or that of a whole save, whose sparse tables come in the order of
// their numbers. Fails if there is none, or if a shard has no file or two.
Result<std::vector<PaddleTable>> FindPaddleTables(FileSystem& files, const std::string& directory);

}  // namespace psctl
