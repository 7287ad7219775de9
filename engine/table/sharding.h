// Where keys and dense weights live. Checkpoints depend on the shards and the blocks, but not on
// which server holds them.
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

// One server's or rank's share of everything.
struct Partition {
  size_t index = 0;
  size_t count = 1;

  static constexpr size_t OwnerOfShard(size_t shard, size_t servers) {
    // Far faster than in 64 bits.
    return static_cast<uint32_t>(shard) % static_cast<uint32_t>(servers);
  }
  constexpr bool OwnsShard(size_t shard) const { return OwnerOfShard(shard, count) == index; }

  // Its weights of a net are [WeightsBegin, WeightsEnd): whole blocks, and possibly none.
  constexpr size_t WeightsBegin(size_t weights) const {
    const size_t begin = BlockCount(weights) * index / count * kBlockWeights;
    return begin < weights ? begin : weights;
  }
  constexpr size_t WeightsEnd(size_t weights) const {
    return Partition{index + 1, count}.WeightsBegin(weights);
  }

  // A net's data_norm statistics are not divided.
  static constexpr size_t kNormStatsOwner = 0;
  constexpr size_t NormStatsSize(size_t whole) const {
    return index == kNormStatsOwner ? whole : 0;
  }

  // Its rows or columns of a split layer, and possibly none.
  constexpr size_t SliceBegin(size_t width) const { return width * index / count; }
  constexpr size_t SliceSize(size_t width) const {
    return Partition{index + 1, count}.SliceBegin(width) - SliceBegin(width);
  }
};

}  // namespace psctl
