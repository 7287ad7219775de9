#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/plugin/accessor.h"
#include "engine/table/shard.h"
#include "engine/table/sparse_push.h"

namespace psctl {

// Builds a psctl_rows for an accessor call that cannot add heads or tails.
inline psctl_rows MakeRows(size_t count, const uint64_t* keys, void* const* heads,
                           void* const* tails) {
  return {sizeof(psctl_rows), count, keys, heads, tails, nullptr, nullptr, nullptr};
}

// A growing map from 64-bit keys to rows, whose meaning is up to an accessor. For one thread at a
// time. After a failed call, some rows may have been changed and others not.
class SparseTable {
 public:
  // `max_bytes` limits the whole table: each shard gets an equal share, whichever server holds it.
  // A call that takes a shard over its share evicts that shard's lowest-scoring rows, the oldest
  // first among equal scores. REQUIRES: if `max_bytes` is given, accessor->can_score().
  explicit SparseTable(std::shared_ptr<const Accessor> accessor,
                       std::optional<uint64_t> max_bytes = std::nullopt);

  // Estimates the memory of a table with `keys` keys, assuming that every row has a tail.
  static double EstimateBytes(const RowLayout& layout, uint64_t keys);

  const Accessor& accessor() const { return *accessor_; }
  const RowLayout& layout() const { return accessor_->layout(); }
  uint64_t size() const;
  size_t ShardSize(size_t shard) const { return shards_[shard].size(); }
  uint64_t evicted_for_room() const { return evicted_for_room_; }
  bool Contains(uint64_t key) const;

  // Writes out[keys.size()][pull_width], and creates no row.
  Status Pull(std::span<const uint64_t> keys, float* out);

  // Applies a push. `add_counts` is as in psctl_push.
  // REQUIRES: for kDifferences, the accessor implements add_differences.
  enum class Values { kGradients, kDifferences };
  Status Push(const PushView& push, const psctl_step& step, bool add_counts,
              Values values = Values::kGradients);

  // Lets the accessor decay, age and evict every row.
  Status EndDay(const psctl_step& step);

  // Visits every row, by ascending shard and then in creation order. Each block has at most
  // `max_rows` rows, all from one shard.
  using Visitor = std::function<Status(size_t shard, const psctl_rows& rows)>;
  Status ForEachBlock(size_t max_rows, const Visitor& visit);

  // Like ForEachBlock, for one shard.
  Status ReadShard(size_t shard, const std::function<Status(const psctl_rows& rows)>& visit,
                   size_t max_rows = kGroupKeys);

  // Visits the rows of `keys` in order, a group at a time, without creating any. A key without a
  // row has a null head.
  void VisitKeys(std::span<const uint64_t> keys,
                 const std::function<void(const psctl_rows& rows)>& visit);

  // Reserves index space for a shard that is about to grow to `rows` rows.
  void Expect(size_t shard, size_t rows);

  // Adds copies of rows that have this table's layout. If a key already has a row, its head is
  // overwritten, and so is its tail if the given row has a tail.
  Status Restore(const psctl_rows& rows);

  // Adds rows of an older layout. REQUIRES: accessor().can_upgrade()
  Status Upgrade(std::span<const uint64_t> keys, const psctl_old_rows& old);

 private:
  // Keys are looked up in groups of this size: enough to hide memory latency by prefetching, and
  // few enough to stay in the L1 cache.
  static constexpr size_t kGroupKeys = 256;

  // Looks up at most kGroupKeys keys. The result is valid until the next call.
  psctl_rows Locate(std::span<const uint64_t> keys);
  psctl_rows LocateForAdding(std::span<const uint64_t> keys);
  // Restores rows into shard `number`. REQUIRES: hashes_ holds the hashes of their keys.
  void RestoreGroup(size_t number, const psctl_rows& rows);
  void* AddHead(uint64_t key, size_t i);
  void* AddTail(size_t i);
  void* TailOf(const Row& row) const;
  uint32_t NewTail();
  void FreeTail(const Row& row);
  void Evict(size_t shard, std::span<const uint8_t> keep);
  size_t RowBytes(bool with_tail) const;
  void Charge(size_t shard, size_t bytes);
  Status MakeRoom();

  const std::shared_ptr<const Accessor> accessor_;
  Arena arena_;
  std::vector<Shard> shards_;
  Slab tails_;
  // The start of the free list. Each free tail holds the handle of the next.
  uint32_t free_tail_ = Row::kNoTail;

  const uint64_t max_shard_bytes_;
  std::vector<uint64_t> shard_bytes_;
  std::vector<size_t> overfull_;
  uint64_t evicted_for_room_ = 0;

  std::array<uint64_t, kGroupKeys> hashes_ = {};
  std::array<void*, kGroupKeys> heads_of_group_ = {};
  std::array<void*, kGroupKeys> tails_of_group_ = {};
};

}  // namespace psctl
