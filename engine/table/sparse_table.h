#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/table/recent_pulls.h"
#include "engine/table/row_cache.h"
#include "engine/table/sparse_push.h"
#include "engine/table/table_sweep.h"

namespace psctl {

// A growing map from 64-bit keys to rows, whose meaning is up to an accessor. It is in memory, or
// on disk behind a cache, with the same results. It knows which rows have changed, and can save,
// publish and decay them as sweeps, which sweep.h describes.
//
// For one thread at a time, besides those that drive its sweeps. After a failed call, some rows may
// have been changed and others not. If a sweep or the disk fails, so does every later call.
class SparseTable {
 public:
  // `max_bytes` limits the whole table: each shard gets an equal share, whichever server holds it.
  // A call that takes a shard over its share evicts that shard's lowest-scoring rows, the oldest
  // first among equal scores. REQUIRES: if `max_bytes` is given, accessor->can_score().
  explicit SparseTable(std::shared_ptr<const Accessor> accessor,
                       std::optional<uint64_t> max_bytes = std::nullopt);

  // A table on disk.
  SparseTable(std::shared_ptr<const Accessor> accessor, const RowCache::Options& cache);

  // Estimates the memory of a table with `keys` keys, assuming that every row has a tail.
  static double EstimateBytes(const RowLayout& layout, uint64_t keys);

  const Accessor& accessor() const { return *accessor_; }
  const RowLayout& layout() const { return accessor_->layout(); }
  bool is_on_disk() const { return cache_ != nullptr; }

  // Includes the rows that a rewrite under way has yet to evict.
  uint64_t size() const;
  uint64_t evicted_for_room() const { return evicted_for_room_; }

  // Writes out[keys.size()][pull_width], and creates no row.
  Status Pull(std::span<const uint64_t> keys, float* out);

  // Applies a push. `add_counts` is as in psctl_push.
  // REQUIRES: for kDifferences, the accessor implements add_differences.
  enum class Values { kGradients, kDifferences };
  Status Push(const PushView& push, const psctl_step& step, bool add_counts,
              Values values = Values::kGradients);

  // Says that these keys will soon be pulled. Any thread may call this.
  void Prefetch(std::span<const uint64_t> keys);

  // Visits the rows of `keys` in order, a group at a time, without creating any. A key without a
  // row has a null head. `visit` may change the rows only with kWrite.
  using Access = SweepQueue::Access;
  using Visitor = std::function<Status(const psctl_rows& rows)>;
  Status VisitKeys(std::span<const uint64_t> keys, Access access, const Visitor& visit);

  // Like VisitKeys, for all of a shard's rows in the order of their creation.
  // REQUIRES: !is_on_disk()
  Status VisitShard(size_t shard, Access access, const Visitor& visit);

  // Sets sizes[shard] to each shard's number of rows. It first completes any rewrite.
  // REQUIRES: !is_on_disk()
  Status CountShards(std::span<uint64_t, kShards> sizes);

  // These three begin a sweep. Each waits until the last sweep of its kind has ended. Only the
  // shards of `owner` yield rows. The table must outlive the result.
  //
  // A rewrite does not record the keys that it evicts. So the next save is whole, and the next
  // version must be a base.
  TableSweep BeginRewrite(Sweep::Rewrite rewrite);
  // Yields the rows of a base, or what turns the last version into this one.
  TableSweep BeginPublish(bool base, Partition owner = {});
  // Yields all rows if `whole`. Otherwise it yields the changes since the last save, or since
  // LoadShard, unless those are not known.
  TableSweep BeginSave(bool whole, Partition owner = {});

  // A rewrite that lets the accessor decay, age and evict every row.
  TableSweep BeginEndDay(const psctl_step& step);

  // Makes every call and every sweep fail soon. Any thread may call this.
  void Close();

  // Fills an empty shard from a checkpoint, in which a row's flags are those of Row::kStoredFlags.
  // `unpublished_deletions` is as in SweptShard. Several threads may load different shards at once.
  // REQUIRES: the keys are distinct.
  Status LoadShard(size_t shard, const psctl_rows& rows, std::span<const uint8_t> flags,
                   std::vector<uint64_t> unpublished_deletions);

  // Adds copies of rows that have this table's layout. If a key already has a row, its head is
  // overwritten, and so is its tail if the given row has a tail.
  Status Restore(const psctl_rows& rows);

  // Adds rows of an older layout. REQUIRES: accessor().can_upgrade()
  Status Upgrade(std::span<const uint64_t> keys, const psctl_old_rows& old);

 private:
  // Takes the rows of a group of keys, and the position of the first among all keys.
  using GroupVisitor = std::function<Status(const psctl_rows& rows, size_t first)>;

  // Whether a call leaves the rows that it finds in recent_pulls_, or looks for them there.
  enum class Hints { kNone, kLeave, kUse };

  Status ForEachGroup(std::span<const uint64_t> keys, Access access, const GroupVisitor& visit,
                      Hints hints = Hints::kNone);
  bool HoldsTooManyCopies() PSCTL_REQUIRES(state_.mutex);
  Status AwaitRoom(MutexLock& lock) PSCTL_REQUIRES(state_.mutex);
  // Looks up a group of keys. The result is valid until the next call.
  Result<psctl_rows> Locate(MutexLock& lock, std::span<const uint64_t> keys, Access access,
                            Row* const* hints) PSCTL_REQUIRES(state_.mutex);
  void* AddHead(size_t i);
  void* AddTail(size_t i);
  Status FinishRewrite(size_t shard) PSCTL_REQUIRES(state_.mutex);
  TableSweep Begin(std::shared_ptr<Sweep> sweep);

  size_t RowBytes(bool with_tail) const;
  uint64_t ShardBytes(size_t shard) PSCTL_REQUIRES(state_.mutex);
  void NoteGrowth(size_t shard) PSCTL_REQUIRES(state_.mutex);
  Status EvictForRoom() PSCTL_REQUIRES(state_.mutex);
  Status EvictFrom(size_t shard) PSCTL_REQUIRES(state_.mutex);

  const std::shared_ptr<const Accessor> accessor_;
  mutable TableState state_;
  std::unique_ptr<RowCache> cache_;  // Null for a table in memory.
  // Whether the rows' flags and the ledgers show all that has changed since the last save.
  bool knows_changes_ = true;

  const std::optional<uint64_t> max_shard_bytes_;
  std::vector<size_t> overfull_;
  uint64_t evicted_for_room_ = 0;

  RecentPulls recent_pulls_;
  ResidentRows::Lookup lookup_ = {};
  std::array<void*, RowGroup::kCapacity> heads_of_group_ = {};
  std::array<void*, RowGroup::kCapacity> tails_of_group_ = {};
};

}  // namespace psctl
