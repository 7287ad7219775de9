#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace psctl {

// One shard of one table of a model, or a delta's changes to that shard. Keys are sorted.
struct ShardRows {
  // Removes all rows, but keeps the allocated memory.
  void Reset(size_t row_width);

  std::span<const float> Row(size_t i) const { return {values.data() + i * width, width}; }
  void Add(uint64_t key, std::span<const float> row);

  // Drops the rows whose flag is 0.
  void Filter(std::span<const uint8_t> keep);

  size_t width = 0;
  std::vector<uint64_t> keys;
  std::vector<float> values;      // [keys][width], as pulled or as a RowCodec stores them.
  std::vector<uint64_t> deleted;  // No deleted key is also in `keys`.
};

// Applies the other `layers`, in order, to the first, and writes the result to `folded`.
// REQUIRES: `layers` is not empty, and all have the same width.
void FoldShards(std::span<const ShardRows> layers, ShardRows* folded);

}  // namespace psctl
