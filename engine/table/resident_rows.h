#pragma once

#include <array>
#include <bit>
#include <list>
#include <span>
#include <vector>

#include "engine/table/row_group.h"
#include "engine/table/shard.h"
#include "engine/table/sharding.h"

namespace psctl {

// The rows of a table that are in memory: all of them, or a cache's. It can list a shard's changed
// rows without reading the others. Not thread-safe.
class ResidentRows {
 public:
  // The result of looking up a group of keys.
  struct Lookup {
    size_t shard(size_t i) const { return ShardOfHash(hashes[i]); }

    std::span<const uint64_t> keys;
    std::array<uint64_t, RowGroup::kCapacity> hashes;
    std::array<Row*, RowGroup::kCapacity> rows;  // Null if the key is not here.
  };

  enum class Which {
    kUnsaved,      // The rows with a flag of Row::kUnsaved.
    kUnpublished,  // Those with kUnpublished or kPublishedEarly.
    kAll,
  };

  // `layout` must outlive this.
  explicit ResidentRows(const RowLayout& layout);

  const Shard& shard(size_t number) const { return shards_[number].rows; }
  size_t CountTails(size_t shard) const { return shards_[shard].tails; }
  void* TailOf(const Row& row) const {
    return row.tail == Row::kNoTail ? nullptr : tails_.At(row.tail);
  }

  // `hints` is null, or has for each key null or a row that is likely to be the key's. A wrong
  // hint costs only time. REQUIRES: keys.size() <= RowGroup::kCapacity, and the hints were found
  // since moves() last changed.
  void Find(std::span<const uint64_t> keys, Lookup* lookup, Row* const* hints = nullptr) const;

  // Counts the calls that have moved or hidden rows.
  uint64_t moves() const { return moves_; }

  // Prefetches what FindOrCreate will write for a shard's next new row.
  [[gnu::always_inline]] void PrefetchRoom(size_t shard) const {
    const State& state = shards_[shard];
    state.rows.PrefetchRoom();
    if (!state.changed.empty()) __builtin_prefetch(&state.changed.back());
  }

  // Adds a row with the key, flags and last use of `header`, unless the key is here already, and
  // returns whether it did. `tail` may be null, and so may `head` if the row is absent.
  bool AddIfNew(const Row& header, const void* head, const void* tail);
  // Returns the key's row, and whether it was new or absent. If so, it gets these flags and a head
  // of zeros.
  std::pair<Row*, bool> FindOrCreate(uint64_t key, uint64_t hash, uint16_t flags);
  // Gives the row a tail, uninitialized. REQUIRES: it has none.
  void* AddTail(size_t shard, Row& row);
  void Reserve(size_t shard, size_t rows) { shards_[shard].rows.Reserve(rows); }

  // Fills an empty shard in three steps, of which Load does nearly all the work. Load may run at
  // the same time as any call that concerns another shard. `flags` are as in a checkpoint, and
  // `tails` is the number of rows that have one. REQUIRES: the keys are distinct.
  struct Loading {
    size_t shard;
    std::list<Arena> arena;  // Just one.
    uint32_t first_tail;     // The handles of the other tails follow this one.
    std::vector<Slab::Run> tails;
  };
  Loading BeginLoad(size_t shard, size_t tails);
  void Load(Loading& loading, const psctl_rows& rows, std::span<const uint8_t> flags);
  void EndLoad(Loading loading);

  // Call one of these after changing a row's flags, so that ForEach lists it rightly.
  void NoteFlags(size_t shard, uint32_t handle, uint16_t flags);
  void NoteFlags(uint64_t hash, const Row& row) {
    const size_t number = ShardOfHash(hash);
    NoteFlags(number, shard(number).HandleOf(&row, hash), row.flags);
  }

  // Calls visit(row, handle) in the order of creation. It may change flags.
  template <typename Visit>
  void ForEach(size_t number, Which which, Visit visit) {
    const State& state = shards_[number];
    for (uint32_t handle = 0; which == Which::kAll && handle < state.rows.size(); ++handle) {
      visit(*state.rows.At(handle), handle);
    }
    for (size_t word = 0; which != Which::kAll && word < state.changed.size(); ++word) {
      for (uint64_t bits = state.changed[word][static_cast<size_t>(which)]; bits != 0;
           bits &= bits - 1) {
        const auto handle = static_cast<uint32_t>(word * 64 + std::countr_zero(bits));
        visit(*state.rows.At(handle), handle);
      }
    }
  }

  // Frees a row's tail, and makes its flags kAbsent and kDirty.
  void MakeAbsent(size_t shard, uint32_t handle);
  // Makes Find miss an absent row. If its key comes again, that is a new row, at the end.
  void Hide(size_t shard, uint32_t handle);

  // Removes the rows whose flag in `keep` is 0. This moves the others, and changes their handles.
  void Filter(size_t shard, std::span<const uint8_t> keep);

 private:
  struct State {
    Shard rows;
    // For each 64 handles, a bitmap for each of the first two kinds of Which.
    std::vector<std::array<uint64_t, 2>> changed = {};
    size_t tails = 0;
  };

  void FreeTail(size_t shard, Row& row);

  const RowLayout& layout_;
  Arena arena_;
  // Each load under way borrows one of these. Threads that shared an arena would touch the same new
  // huge page at once, and the system would clear a page for each of them.
  std::list<Arena> load_arenas_;
  std::vector<State> shards_;
  Slab tails_;
  std::vector<uint32_t> free_tails_;
  uint64_t moves_ = 0;
};

}  // namespace psctl
