// Assigns keys to shards and dense weights to blocks, and both to servers. Checkpoints depend on
// the shards and the blocks, but not on which server holds them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/hash.h"

namespace psctl {

inline constexpr int kShardBits = 10;
inline constexpr size_t kShards = size_t{1} << kShardBits;

// Keys are mixed first, so that small or regular ids spread evenly too.
constexpr size_t ShardOfHash(uint64_t mixed_key) { return mixed_key >> (64 - kShardBits); }
constexpr size_t ShardOf(uint64_t key) { return ShardOfHash(Mix(key)); }

// A net's weights are optimized and stored in blocks of this many; the last may be shorter.
inline constexpr size_t kBlockWeights = 1024;

constexpr size_t BlockCount(size_t weights) {
  return (weights + kBlockWeights - 1) / kBlockWeights;
}

// Identifies one server's or rank's share of the model: share `index` of `count`.
struct Partition {
  size_t index = 0;
  size_t count = 1;

  static constexpr size_t OwnerOfShard(size_t shard, size_t servers) {
    // 32-bit division is much faster than 64-bit division.
    return static_cast<uint32_t>(shard) % static_cast<uint32_t>(servers);
  }
  constexpr bool OwnsShard(size_t shard) const { return OwnerOfShard(shard, count) == index; }

  // This share holds a net's weights [WeightsBegin, WeightsEnd). The range is made of whole blocks,
  // and may be empty.
  constexpr size_t WeightsBegin(size_t weights) const {
    const size_t begin = BlockCount(weights) * index / count * kBlockWeights;
    return begin < weights ? begin : weights;
  }
  constexpr size_t WeightsEnd(size_t weights) const {
    return Partition{index + 1, count}.WeightsBegin(weights);
  }

  // A net's data_norm statistics are not partitioned; this share holds them all.
  static constexpr size_t kNormStatsOwner = 0;
  constexpr size_t NormStatsSize(size_t whole) const {
    return index == kNormStatsOwner ? whole : 0;
  }

  // This share's range of the rows or columns of a split layer. The range may be empty.
  constexpr size_t SliceBegin(size_t width) const { return width * index / count; }
  constexpr size_t SliceSize(size_t width) const {
    return Partition{index + 1, count}.SliceBegin(width) - SliceBegin(width);
  }
};

}  // namespace psctl
