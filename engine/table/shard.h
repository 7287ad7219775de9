#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/branchless.h"
#include "engine/base/cpu.h"
#include "engine/base/simd.h"
#include "engine/table/row.h"
#include "engine/table/slab.h"

namespace psctl {

// The rows of one logical shard, in creation order, and an open-addressed index over them. An index
// entry is 32 bits: the low bits are the row's handle plus one, and the remaining bits are a tag
// taken from the hash. So each key is stored only once, and a probe rarely reads the wrong row.
//
// `hash` is always Mix(key).
class Shard {
 public:
  Shard(size_t number, size_t head_stride);

  // Estimates the mean memory per shard, if shards have `rows` rows on average.
  static double EstimateBytes(size_t head_stride, double rows);

  uint32_t size() const { return rows_.size(); }
  Row* At(uint32_t handle) const { return reinterpret_cast<Row*>(rows_.At(handle)); }

  // A lookup has two cache misses: the index, then the row. To overlap the misses of many keys,
  // call PrefetchIndex for all of them, then Guess for all of them, and only then read the rows.
  [[gnu::always_inline]] void PrefetchIndex(uint64_t hash) const {
    const size_t home = Home(hash);
    Prefetch(&index_[home], std::min<size_t>(8, index_.size() - home) * sizeof(uint32_t));
  }

  // Returns the handle of the first row whose tag matches, without reading the row. That is nearly
  // always the key's row, if the key has one. kNoHandle means that the key is certainly absent.
  static constexpr uint32_t kNoHandle = UINT32_MAX;
  uint32_t Guess(uint64_t hash) const {
    const uint32_t tag = Tag(hash);
    for (size_t slot = Skip(Home(hash), tag);; slot = NextSlot(slot)) {
      // Whether the key is new is unpredictable, so an empty slot is treated as a match.
      const uint32_t rest = Select(index_[slot] == 0, 0U, index_[slot] ^ tag);
      if (rest >> handle_bits_ == 0) return rest - 1;
    }
  }

  // Prefetches the memory that the next new row will take.
  [[gnu::always_inline]] void PrefetchRoom() const { rows_.PrefetchRoom(); }

  Row* Find(uint64_t key, uint64_t hash) const {
    return Probe(hash, [key](const Row* row) { return row->key == key; }).second;
  }

  // REQUIRES: `row` is one of this shard's.
  uint32_t HandleOf(const Row* row, uint64_t hash) const {
    const size_t slot = Probe(hash, [row](const Row* other) { return other == row; }).first;
    return (index_[slot] ^ Tag(hash)) - 1;
  }

  // Returns the key's row, and whether it was just added. A new row has no tail, and its head is
  // uninitialized. Adding a row does not move the other rows.
  std::pair<Row*, bool> FindOrAdd(uint64_t key, uint64_t hash, Arena& arena) {
    if (IsFull(size(), index_.size())) Reserve(size_t{size()} + 1);
    const auto [slot, found] = Probe(hash, [key](const Row* row) { return row->key == key; });
    if (found != nullptr) return {found, false};
    const uint32_t handle = rows_.Add(arena);
    index_[slot] = Tag(hash) | (handle + 1);
    return {new (At(handle)) Row{key, Row::kNoTail}, true};
  }

  // These two fill an empty shard much faster than FindOrAdd. Add all rows with AddRun, which is as
  // in Slab, and then call Index with their keys. REQUIRES: the keys are distinct.
  Slab::Run AddRun(size_t most, Arena& arena) { return rows_.AddRun(most, arena); }
  void Index(std::span<const uint64_t> keys);

  void ZeroHead(Row* row) const { std::memset(row->head(), 0, row_bytes_ - sizeof(Row)); }

  // Grows the index in one step to the size that `rows` rows need.
  void Reserve(size_t rows);

  // Removes the rows whose flag is 0, and compacts the remaining rows, keeping their order.
  void Filter(std::span<const uint8_t> keep);

 private:
  static bool IsFull(size_t rows, size_t slots) { return rows * 4 >= slots * 3; }

  // Returns the first slot to probe. The top 10 bits of the hash select the shard, the next 32
  // select the slot, and the low bits form the tag.
  size_t Home(uint64_t hash) const { return (((hash >> 22) & UINT32_MAX) * index_.size()) >> 32; }
  uint32_t Tag(uint64_t hash) const { return static_cast<uint32_t>(hash << handle_bits_); }
  size_t NextSlot(size_t slot) const { return slot + 1 == index_.size() ? 0 : slot + 1; }

  // Skips up to seven occupied slots whose tags differ from `tag`. Their number is unpredictable,
  // so it is computed without branching.
  size_t Skip(size_t slot, uint32_t tag) const {
    if (slot + 8 > index_.size()) return slot;
    const uint32_t mask = UINT32_MAX << handle_bits_;
    const uint32_t stops = MatchWordsOrZero(&index_[slot], mask, tag) |
                           MatchWordsOrZero(&index_[slot + 4], mask, tag) << 4;
    return slot + std::countr_zero(stops | 0x80);
  }

  // Returns the slot where probing stopped and the accepted row, or null if that slot is empty.
  template <typename Accept>
  std::pair<size_t, Row*> Probe(uint64_t hash, Accept accept) const {
    const uint32_t tag = Tag(hash);
    size_t slot = Skip(Home(hash), tag);
    for (; index_[slot] != 0; slot = NextSlot(slot)) {
      const uint32_t rest = index_[slot] ^ tag;
      if (rest >> handle_bits_ != 0) continue;
      if (Row* row = At(rest - 1); accept(row)) return {slot, row};
    }
    return {slot, nullptr};
  }

  size_t SlotsFor(size_t rows) const;
  void ClearIndex(size_t slots);
  void Enter(uint64_t hash, uint32_t handle);
  void Rebuild(size_t slots);

  std::vector<uint32_t> index_;
  int handle_bits_ = 0;
  uint32_t staggered_slots_;  // The index doubles up to this size, then grows by 50% at a time.
  size_t row_bytes_;
  Slab rows_;
};

}  // namespace psctl
