// Memory for rows. Allocations never move, and are freed only when the table is destroyed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/cpu.h"

namespace psctl {

// Allocates chunks from large memory mappings. Every mapping but the first may use huge pages; the
// first does not, so that a small table uses only the pages that it touches.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // The result is aligned to 8 bytes. Like `new`, throws std::bad_alloc when out of memory.
  char* Allocate(size_t bytes);

 private:
  std::vector<std::span<char>> mappings_;
  std::span<char> free_;
};

// A growing array of fixed-size records, addressed by 32-bit handles.
class Slab {
 public:
  // The first chunk holds one record. Each further chunk holds twice as many, until a chunk would
  // exceed `chunk_bytes`; from then on the size stays the same.
  Slab(size_t record_bytes, size_t chunk_bytes);

  uint32_t size() const { return size_; }

  char* At(uint32_t handle) const {
    // With positions counted from 1, each of the doubling chunks starts at a power of two.
    const uint32_t position = handle + 1;
    const uint32_t bits = 32 - __builtin_clz(position);
    const uint32_t chunk = std::min(bits, max_shift_) + (position >> max_shift_) - 1;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an origin may lie outside any mapping.
    return reinterpret_cast<char*>(origins_[chunk] + position * record_bytes_);
  }

  // Adds an uninitialized record and returns its handle.
  uint32_t Add(Arena& arena) {
    if (size_ == capacity_) AddChunk(arena);
    return size_++;
  }

  // Prefetches the record that Add will return after `adds` more calls, if it has been allocated.
  [[gnu::always_inline]] void PrefetchRoom(uint32_t adds = 0) const {
    if (capacity_ - size_ > adds) Prefetch(At(size_ + adds), record_bytes_);
  }

  // Adds from 1 to `most` uninitialized records that follow each other in memory.
  // REQUIRES: most > 0
  struct Run {
    char* first;
    size_t count;
  };
  Run AddRun(size_t most, Arena& arena);

  // Removes the records from `size` on, and keeps their memory for reuse.
  void Truncate(uint32_t size) { size_ = size; }

 private:
  void AddChunk(Arena& arena);

  // For each chunk, the address that position 0 would have if the chunk extended back that far.
  // This saves masking the position in every lookup.
  std::vector<uintptr_t> origins_;
  size_t record_bytes_;
  uint32_t max_shift_;  // The largest chunks hold 2^max_shift_ records.
  uint32_t capacity_ = 0;
  uint32_t size_ = 0;
};

}  // namespace psctl
