#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/plugin/row_layout.h"

namespace psctl {

// The header of a stored row. The accessor's head follows it in memory.
struct Row {
  static constexpr uint32_t kNoTail = UINT32_MAX;

  // The flags. Checkpoints store these two, so their values must never change.
  static constexpr uint16_t kPublished = 1 << 1;    // The newest version has a row for this key.
  static constexpr uint16_t kUnpublished = 1 << 2;  // It has changed since the newest version.
  static constexpr uint16_t kStoredFlags = kPublished | kUnpublished;

  // The row has changed since the last save. Saves use the two flags in turn, so that a save under
  // way can tell the changes that it must write from those that the next one must.
  static constexpr uint16_t kUnsavedEven = 1 << 3;
  static constexpr uint16_t kUnsavedOdd = 1 << 4;
  static constexpr uint16_t kUnsaved = kUnsavedEven | kUnsavedOdd;
  static constexpr uint16_t kNeverSaved = 1 << 5;

  // The rewrite, or the version, that is under way has dealt with this row ahead of its shard.
  static constexpr uint16_t kRewrittenEarly = 1 << 6;
  static constexpr uint16_t kPublishedEarly = 1 << 7;

  // The key has no row. In a cache, this saves asking the disk, or hides an evicted row there.
  static constexpr uint16_t kAbsent = 1 << 8;

  static constexpr uint16_t kDirty = 1 << 9;  // In a cache: the disk does not have this state.

  // In a cache and on its disk, the top bits count how often the row was used again after a while.
  static constexpr uint16_t kOneReuse = 1 << 12;
  static constexpr uint16_t kMostReuses = 15;

  void* head() { return this + 1; }
  const void* head() const { return this + 1; }
  static Row* OfHead(void* head) { return static_cast<Row*>(head) - 1; }

  bool Has(uint16_t any_of) const { return (flags & any_of) != 0; }

  uint64_t key;
  uint32_t tail;  // A handle in the table's slab of tails.
  uint16_t flags = 0;
  uint16_t last_use = 0;  // In a cache: the cache's clock when the row was last asked for.
};

// Builds a psctl_rows for an accessor call that cannot add heads or tails.
inline psctl_rows MakeRows(size_t count, const uint64_t* keys, void* const* heads,
                           void* const* tails) {
  return {sizeof(psctl_rows), count, keys, heads, tails, nullptr, nullptr, nullptr};
}

}  // namespace psctl
