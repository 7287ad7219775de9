#include "engine/table/slab.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

#include "engine/base/bytes.h"
#include "engine/base/status.h"

namespace psctl {

Arena::~Arena() {
  for (const std::span<char> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

char* Arena::Allocate(size_t bytes) {
  constexpr size_t kMappingBytes = size_t{32} << 20;
  bytes = RoundUp(bytes, 8);
  if (bytes > free_.size()) {
    const size_t size = RoundUp(bytes, kMappingBytes);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    // Lookups land anywhere in the table, so with small pages most would also miss the TLB.
    madvise(memory, size, MADV_HUGEPAGE);
    free_ = mappings_.emplace_back(static_cast<char*>(memory), size);
  }
  char* chunk = free_.data();
  free_ = free_.subspan(bytes);
  return chunk;
}

Slab::Slab(size_t record_bytes, size_t chunk_bytes)
    : record_bytes_(record_bytes),
      chunk_shift_(
          std::countr_zero(std::bit_floor(std::max<size_t>(chunk_bytes / record_bytes, 1)))) {}

void Slab::AddChunk(Arena& arena) {
  PSCTL_CHECK((chunks_.size() + 1) << chunk_shift_ < UINT32_MAX);
  chunks_.push_back(arena.Allocate(record_bytes_ << chunk_shift_));
}

}  // namespace psctl
