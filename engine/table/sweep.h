// A sweep is an operation on a whole table that takes effect at one instant, and is carried out
// later, shard by shard, while training goes on. Before training uses a row that a sweep has not
// reached, the sweep is applied to that row alone, and a flag records that it was. So each row goes
// through the same steps in the same order as if training had waited.
#pragma once

#include <atomic>
#include <bitset>
#include <functional>
#include <memory>

#include "engine/plugin/accessor.h"
#include "engine/table/row_list.h"
#include "engine/table/sharding.h"

namespace psctl {

class SortedRun;

// What a sweep yields for one shard.
struct SweptShard {
  explicit SweptShard(const PackedLayout& layout) : rows(layout) {}

  // Copies of the rows to write. If `whole` is false, they add to or replace earlier ones.
  RowList rows;
  bool whole = false;
  // The keys whose earlier rows are gone. A key may be here and, with a new row, in `rows` too.
  std::vector<uint64_t> deleted;

  // These two are set only by a save: the shard's number of rows, and the keys that the next delta
  // must delete.
  uint64_t size = 0;
  std::vector<uint64_t> unpublished_deletions;

  // More of `rows`, which a table on disk has moved there until the shard's turn.
  std::vector<std::shared_ptr<const SortedRun>> spilled;
};

struct Sweep {
  enum class Kind {
    kRewrite,  // Changes or evicts every row, as the end of a day does.
    kPublish,  // Yields the rows that the accessor selects for a version, and tells it so.
    kSave,     // Yields rows for a checkpoint.
  };

  // Changes rows in place. It sets keep[i], which starts as 1, to 0 to evict row i. Any thread may
  // call it.
  using Rewrite = std::function<Status(const psctl_rows& rows, uint8_t* keep)>;
  // Returns where the results for a key's shard go.
  using Output = std::function<SweptShard&(uint64_t key)>;

  bool changes_rows() const { return kind != Kind::kSave; }
  bool IsWhole(size_t shard) const { return shard < whole_shards; }
  bool Yields(size_t shard) const { return !abandoned && owner.OwnsShard(shard); }

  // The flag of the changed rows that the sweep is for, in a shard that it does not take whole.
  uint16_t wanted_flag() const { return kind == Kind::kSave ? unsaved_flag : Row::kUnpublished; }
  // The flag of the rows that it has dealt with ahead of their shard.
  uint16_t early_flag() const;

  // Whether the sweep must still be applied to a row. REQUIRES: !finished[shard]
  bool Needs(size_t shard, const Row& row) const {
    return !row.Has(early_flag() | Row::kAbsent) && (IsWhole(shard) || row.Has(wanted_flag()));
  }

  // Applies the sweep to rows, and updates their flags. An evicted row gets kAbsent.
  Status Apply(const Accessor& accessor, const RowGroup& group, const Output& output) const;

  // A table on disk reads these without the table's lock.
  Kind kind;
  Rewrite rewrite = nullptr;
  Partition owner = {};       // Other shards are swept too, but yield nothing.
  uint16_t unsaved_flag = 0;  // The flag that marked a row as unsaved when the sweep began.
  bool base = false;          // For kPublish: a base, and not a delta.
  std::atomic<bool> abandoned = false;

  size_t whole_shards = 0;  // In the shards below this one, the sweep is for all rows.
  std::vector<SweptShard> shards = {};
  std::bitset<kShards> finished = {};  // The shards in which no row needs the sweep any more.
  size_t taken = 0;                    // The shards whose results have been handed out.
};

}  // namespace psctl
