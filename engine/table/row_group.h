#pragma once

#include <array>

#include "engine/table/row.h"

namespace psctl {

// The rows of one call of an accessor. It points to them, and does not own them.
struct RowGroup {
  // Enough to hide memory latency by prefetching, and few enough to stay in the L1 cache.
  static constexpr size_t kCapacity = 256;

  bool full() const { return count == kCapacity; }
  psctl_rows view() const { return MakeRows(count, keys.data(), heads.data(), tails.data()); }
  Row& row(size_t i) const { return *Row::OfHead(heads[i]); }

  // REQUIRES: !full()
  void Add(Row& added, void* tail, uint64_t place) {
    keys[count] = added.key;
    heads[count] = added.head();
    tails[count] = tail;
    places[count++] = place;
  }

  size_t count = 0;
  std::array<uint64_t, kCapacity> keys;
  std::array<void*, kCapacity> heads;
  std::array<void*, kCapacity> tails;
  // Each row's handle in its shard. For a row on disk, its key.
  std::array<uint64_t, kCapacity> places;
};

}  // namespace psctl
