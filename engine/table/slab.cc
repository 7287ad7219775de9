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
  constexpr size_t kFirstMappingBytes = size_t{2} << 20;
  constexpr size_t kMappingBytes = size_t{32} << 20;
  constexpr size_t kCacheLineBytes = 64;
  bytes = RoundUp(bytes, 8);
  // Align large chunks to a cache line. A mapping ends on a cache line, so the size of the free
  // space gives the padding.
  if (bytes >= 16 * kCacheLineBytes) free_ = free_.subspan(free_.size() % kCacheLineBytes);
  if (bytes > free_.size()) {
    const bool first = mappings_.empty();
    const size_t size = RoundUp(bytes, first ? kFirstMappingBytes : kMappingBytes);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    // Lookups in a large table are random, so with small pages most would also miss the TLB.
    madvise(memory, size, first ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    free_ = mappings_.emplace_back(static_cast<char*>(memory), size);
  }
  char* chunk = free_.data();
  free_ = free_.subspan(bytes);
  return chunk;
}

Slab::Slab(size_t record_bytes, size_t chunk_bytes)
    : record_bytes_(record_bytes),
      max_shift_(
          std::countr_zero(std::bit_floor(std::max<size_t>(chunk_bytes / record_bytes, 1)))) {}

Slab::Run Slab::AddRun(size_t most, Arena& arena) {
  const uint32_t first = Add(arena);
  const uint32_t chunk_records = std::min(std::bit_floor(size_), 1U << max_shift_);
  const size_t count = std::min<size_t>(most, chunk_records - size_ % chunk_records);
  size_ += count - 1;
  return {At(first), count};
}

void Slab::AddChunk(Arena& arena) {
  const uint32_t records = 1U << std::min<size_t>(origins_.size(), max_shift_);
  PSCTL_CHECK(records < UINT32_MAX - capacity_);
  const auto chunk = reinterpret_cast<uintptr_t>(arena.Allocate(record_bytes_ * records));
  origins_.push_back(chunk - (size_t{capacity_} + 1) * record_bytes_);
  capacity_ += records;
}

}  // namespace psctl
