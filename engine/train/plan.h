#pragma once

#include <vector>

#include "engine/formats/file_list.h"
#include "engine/graph/net_shape.h"
#include "engine/input/holdout.h"

namespace psctl {

// What can be computed and validated before a run touches its directory.
struct Plan {
  // Fails if the nets need more than `memory_bytes`, if a net would read counts that include its
  // examples' own labels, if a file is missing, or if the first training file or an evaluation file
  // lacks a column.
  static Result<Plan> Of(ReaderEnv env, const Job& job, uint64_t memory_bytes);

  std::vector<NetShape> shapes;
  double net_bytes = 0;         // The nets' memory on the workers and the servers.
  std::vector<DataFile> train;  // None if the job is online.
  std::vector<DataFile> eval;
  std::optional<Holdout> holdout;
  std::vector<std::string> warnings;  // Warnings about the job and its files.
};

}  // namespace psctl
