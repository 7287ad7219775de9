#pragma once

#include <span>
#include <vector>

#include "engine/table/row.h"

namespace psctl {

// Remembers the rows that a table's last pulls have found. A push nearly always has the keys of one
// of those pulls, in the same order, and then need not search the index again. What it returns are
// only hints, for ResidentRows::Find. Not thread-safe.
class RecentPulls {
 public:
  // `moves` is ResidentRows::moves(). Both results are valid until the next call.
  //
  // Returns room for a row for each key, which the caller fills, or null if so few or so many keys
  // are not worth remembering.
  Row** Add(std::span<const uint64_t> keys, uint64_t moves);
  // Returns and forgets the rows of a pull that seems to have had these keys, or returns null.
  Row* const* Take(std::span<const uint64_t> keys, uint64_t moves);

 private:
  struct Pull {
    uint64_t signature = 0;
    uint64_t moves = 0;
    std::vector<Row*> rows;
  };

  std::vector<Pull> pulls_;  // Oldest first.
  size_t rows_ = 0;          // In pulls_.
  std::vector<Row*> spare_;  // The memory of the last pull to leave, which is still in the cache.
};

}  // namespace psctl
