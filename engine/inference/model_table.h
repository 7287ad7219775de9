#pragma once

#include <atomic>

#include "engine/base/key_numbering.h"
#include "engine/saved_model/row_codec.h"
#include "engine/table/shard.h"

namespace psctl {

// A model's table in memory, with its rows in their stored encoding. Const methods may run
// concurrently.
class ModelTable {
 public:
  // A delta's changes, indexed by key. Pull consults it before the table while the changes are
  // being applied.
  class Overlay {
   public:
    // `shards` has an entry for every shard. REQUIRES: fewer than KeyNumbering::kAbsent changes.
    explicit Overlay(std::vector<ShardRows> shards);

    const ShardRows& shard(size_t number) const { return shards_[number]; }

   private:
    friend class ModelTable;

    std::vector<ShardRows> shards_;
    KeyNumbering keys_;
    std::vector<const float*> rows_;  // By the key's number in keys_. Null for a deletion.
  };

  // About how much more a row takes here than in a file, with its header, padding and index entry.
  static constexpr uint64_t kExtraRowBytes = 17;

  explicit ModelTable(RowCodec codec, size_t threads = 1);

  uint64_t size() const { return size_; }

  // Estimates the memory that the rows take.
  uint64_t EstimateBytes() const {
    return size_ * (sizeof(uint64_t) + codec_.stored_width() * sizeof(float) + kExtraRowBytes);
  }

  // Writes out[keys.size()][pulled width]. A key without a row reads as zeros, as in training.
  // `overlay` may be null.
  void Pull(std::span<const uint64_t> keys, const Overlay* overlay, float* out) const;

  // Whether `key` has a row. `overlay` may be null.
  bool Contains(uint64_t key, const Overlay* overlay) const;

  // Several threads may change different shards at once, if each gives its own number.
  // REQUIRES: `thread` is less than the constructor's `threads`.
  void Apply(size_t shard, const ShardRows& changes, size_t thread = 0);

 private:
  const RowCodec codec_;
  std::vector<Arena> arenas_;  // For each thread.
  std::vector<Shard> shards_;
  // For each shard: the deleted rows that remain as zeroed tombstones.
  std::vector<uint32_t> dead_;
  std::atomic<uint64_t> size_ = 0;
};

}  // namespace psctl
