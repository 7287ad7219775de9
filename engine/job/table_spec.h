// The settings of [tables.NAME].
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/plugin/accessor.h"

namespace psctl {

struct TableSpec {
  static constexpr int64_t kMaxDim = 4096;

  enum class Placement { kSplit, kReplicated };

  std::string name;
  size_t dim = 0;
  float l2 = 0;                       // The penalty on a row, each time its id occurs.
  double weight_decay = 0;            // The penalty on every row, for each example.
  std::optional<uint64_t> max_bytes;  // The memory limit, for all servers together.
  // If set, the table is on disk, and this is the size of its cache, for all servers together.
  std::optional<uint64_t> cache_bytes;
  std::optional<std::string> cache_directory;  // Where on disk. By default, the run directory.
  Placement placement = Placement::kSplit;

  // The rest is set only if the job was read with plugins.
  size_t count_columns = 0;
  std::shared_ptr<const Accessor> accessor;

  // For each of the accessor's inputs, its index in Job::targets, or nullopt for the constant 1.
  std::vector<std::optional<size_t>> input_targets;

  size_t weight_width() const { return 1 + dim; }
  size_t pull_width() const { return count_columns + weight_width(); }
};

}  // namespace psctl
