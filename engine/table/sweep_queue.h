#pragma once

#include <memory>
#include <vector>

#include "engine/table/resident_rows.h"
#include "engine/table/sweep.h"

namespace psctl {

// A table's sweeps that are under way, oldest first, as they apply to its rows in memory. It also
// records what the next sweeps need besides the rows' flags. Not thread-safe.
class SweepQueue {
 public:
  // What a table knows of a shard besides its rows.
  struct Ledger {
    uint64_t size = 0;  // On disk and in memory, with the rows that a sweep has yet to evict.
    // The keys of rows that were evicted for room, and that the last save or version has.
    std::vector<uint64_t> unsaved_deletions;
    std::vector<uint64_t> unpublished_deletions;
    size_t hidden_rows = 0;
  };

  // The references must outlive the queue. `is_cache` says that `rows` are not the whole table.
  SweepQueue(const Accessor& accessor, ResidentRows& rows, bool is_cache)
      : accessor_(accessor), rows_(rows), is_cache_(is_cache), ledgers_(kShards) {}

  Ledger& ledger(size_t shard) { return ledgers_[shard]; }
  uint64_t CountRows() const;

  const std::vector<std::shared_ptr<Sweep>>& sweeps() const { return sweeps_; }
  bool Has(Sweep::Kind kind) const;

  // The memory of the copies that sweeps hold for shards whose turn has not come.
  size_t held_bytes() const { return held_bytes_; }

  // The most shards that any sweep has handed out since the queue was last empty.
  size_t furthest_shard() const { return furthest_shard_; }

  // The flags to add to a row that training changes, and those of a row that it creates.
  uint16_t changed_flags() const { return unsaved_flag_ | Row::kUnpublished | Row::kDirty; }
  uint16_t NewRowFlags(size_t shard) const;

  // Begins a sweep, at this instant. REQUIRES: !Has(sweep->kind)
  void Add(std::shared_ptr<Sweep> sweep);

  // Applies to the rows of `lookup` the sweeps that must come before they are read, or before they
  // are changed. That may make some of them absent.
  enum class Access { kRead, kWrite };
  Status CatchUp(const ResidentRows::Lookup& lookup, Access access);

  // Applies a sweep, and all before it, to the rest of a shard's rows in memory.
  Status Finish(const Sweep& last, size_t shard);

  // Whether the sweep before this one has handed out the shard that this one would take next.
  bool IsTurnOf(const Sweep& sweep) const;

  // Removes and returns the rows that a sweep holds for a shard so far.
  RowList TakeRows(Sweep& sweep, size_t shard);

  // Hands out the sweep's next shard. After the last one, the sweep leaves the queue.
  // REQUIRES: that shard is finished.
  SweptShard Take(Sweep& sweep);

  // Records that a row is about to be evicted for room. REQUIRES: its shard is finished.
  void NoteEviction(size_t shard, const Row& row);

 private:
  Status Apply(Sweep& sweep, RowGroup* group);
  Status FinishOne(Sweep& sweep, size_t shard);
  void TakeDeletions(Sweep& sweep, size_t shard);
  void RemoveHiddenRows(size_t shard);

  const Accessor& accessor_;
  ResidentRows& rows_;
  const bool is_cache_;
  std::vector<Ledger> ledgers_;
  std::vector<std::shared_ptr<Sweep>> sweeps_;
  uint16_t unsaved_flag_ = Row::kUnsavedEven;
  size_t held_bytes_ = 0;
  size_t furthest_shard_ = 0;
};

}  // namespace psctl
