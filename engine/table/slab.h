// Memory for rows. It never moves, and is returned only when the table goes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace psctl {

// Hands out chunks of large mappings, which the kernel may back with huge pages.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Aligned to 8 bytes. Like `new`, it throws std::bad_alloc if the machine has no more.
  char* Allocate(size_t bytes);

 private:
  std::vector<std::span<char>> mappings_;
  std::span<char> free_;
};

// A growing array of equal records, addressed by 32-bit handles.
class Slab {
 public:
  // Chunks hold a power of two of records, in no more than `chunk_bytes` if one fits.
  Slab(size_t record_bytes, size_t chunk_bytes);

  uint32_t size() const { return size_; }

  char* At(uint32_t handle) const {
    return chunks_[handle >> chunk_shift_] + (handle & ((1U << chunk_shift_) - 1)) * record_bytes_;
  }

  // Adds a record, whose bytes are arbitrary, and returns its handle.
  uint32_t Add(Arena& arena) {
    if (size_ >> chunk_shift_ == chunks_.size()) AddChunk(arena);
    return size_++;
  }

  // Drops the records from `size` on, and keeps their memory for later ones.
  void Truncate(uint32_t size) { size_ = size; }

 private:
  void AddChunk(Arena& arena);

  std::vector<char*> chunks_;
  size_t record_bytes_;
  int chunk_shift_;
  uint32_t size_ = 0;
};

}  // namespace psctl
