#include "engine/table/shard.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/base/hash.h"
#include "engine/base/status.h"

namespace psctl {
namespace {

// Kept small, because every shard of every table has one partly empty chunk.
constexpr size_t kChunkBytes = 8 << 10;

// Tiny, because a small table has only a few rows in each shard.
constexpr size_t kFirstSlots = 6;

}  // namespace

// Shards fill at the same rate. Giving them different index sizes keeps them from all rehashing in
// the same request.
Shard::Shard(size_t number, size_t head_stride)
    : staggered_slots_(32 + number % 16),
      row_bytes_(sizeof(Row) + head_stride),
      rows_(row_bytes_, kChunkBytes) {
  Rebuild(kFirstSlots);
}

double Shard::EstimateBytes(size_t head_stride, double rows) {
  constexpr double kMeanLoad = 0.6;
  const double row_bytes =
      static_cast<double>(sizeof(Row) + head_stride) + sizeof(uint32_t) / kMeanLoad;
  return rows * row_bytes + std::min<double>(rows * row_bytes, kChunkBytes) / 2;
}

size_t Shard::SlotsFor(size_t rows) const {
  size_t slots = index_.size();
  while (rows > 0 && IsFull(rows - 1, slots)) {
    slots =
        slots < staggered_slots_ ? std::min<size_t>(2 * slots, staggered_slots_) : slots * 3 / 2;
  }
  return slots;
}

void Shard::Reserve(size_t rows) {
  if (const size_t slots = SlotsFor(rows); slots > index_.size()) Rebuild(slots);
}

// This is a counting sort by home slot, which needs no probing. Its loops have no unpredictable
// branches and no long chains of loads, so the processor works on many rows at once.
PSCTL_VECTORIZED void Shard::Index(std::span<const uint64_t> keys) {
  ClearIndex(SlotsFor(keys.size()));
  const size_t count = keys.size();
  std::vector<uint32_t> scratch(3 * count);
  uint32_t* __restrict const slots = scratch.data();
  uint32_t* __restrict const entries = slots + count;
  uint32_t* __restrict const ranks = entries + count;  // Among the rows with the same home.
  for (size_t i = 0; i < count; ++i) {
    const uint64_t hash = Mix(keys[i]);
    slots[i] = static_cast<uint32_t>(Home(hash));
    entries[i] = Tag(hash) | static_cast<uint32_t>(i + 1);
  }

  // For now, the index has the number of rows of each home, and then the slot of the first.
  const std::span<uint32_t> index = index_;
  for (size_t i = 0; i < count; ++i) ranks[i] = index[slots[i]]++;
  for (size_t home = 0, free = 0; home < index.size(); ++home) {
    const size_t first = std::max(home, free);
    free = first + std::exchange(index[home], static_cast<uint32_t>(first));
  }
  for (size_t i = 0; i < count; ++i) slots[i] = index[slots[i]] + ranks[i];
  std::ranges::fill(index, 0);
  std::vector<uint32_t> wrapped;
  for (size_t i = 0; i < count; ++i) {
    if (slots[i] < index.size()) {
      index[slots[i]] = entries[i];
    } else {
      wrapped.push_back(static_cast<uint32_t>(i));
    }
  }
  for (const uint32_t handle : wrapped) Enter(Mix(keys[handle]), handle);
}

void Shard::Filter(std::span<const uint8_t> keep) {
  uint32_t kept = 0;
  for (uint32_t handle = 0; handle < size(); ++handle) {
    if (keep[handle] == 0) continue;
    if (kept != handle) std::memcpy(rows_.At(kept), rows_.At(handle), row_bytes_);
    ++kept;
  }
  if (kept == size()) return;
  rows_.Truncate(kept);
  Rebuild(index_.size());
}

void Shard::Enter(uint64_t hash, uint32_t handle) {
  size_t slot = Skip(Home(hash), Tag(hash));
  while (index_[slot] != 0) slot = NextSlot(slot);
  index_[slot] = Tag(hash) | (handle + 1);
}

void Shard::ClearIndex(size_t slots) {
  PSCTL_CHECK(slots <= INT32_MAX);
  index_.assign(slots, 0);
  handle_bits_ = static_cast<int>(std::bit_width(slots));
}

void Shard::Rebuild(size_t slots) {
  ClearIndex(slots);
  // The rows are seldom in the cache. A loop that only reads them overlaps its misses.
  std::array<uint64_t, 128> hashes;
  for (uint32_t first = 0; first < size(); first += hashes.size()) {
    const uint32_t count = std::min<uint32_t>(hashes.size(), size() - first);
    for (uint32_t i = 0; i < count; ++i) hashes[i] = At(first + i)->key;
    for (uint32_t i = 0; i < count; ++i) hashes[i] = Mix(hashes[i]);
    for (uint32_t i = 0; i < count; ++i) Enter(hashes[i], first + i);
  }
}

}  // namespace psctl
