// Arrays that are aligned to a cache line. Matrix products read and write 64 bytes at a time, and
// on Intel processors they lose up to a quarter of their speed if each access straddles two lines.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace psctl {

inline constexpr std::align_val_t kCacheLine{64};

// NOLINTBEGIN(readability-identifier-naming)
template <typename T>
struct LineAllocator {
  using value_type = T;

  LineAllocator() = default;
  template <typename Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kCacheLine)); }
  void deallocate(T* values, size_t /*count*/) { operator delete(values, kCacheLine); }

  bool operator==(const LineAllocator&) const = default;
};
// NOLINTEND(readability-identifier-naming)

using AlignedFloats = std::vector<float, LineAllocator<float>>;

}  // namespace psctl
