// Helpers for the host's loops over short vectors, such as embeddings.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <type_traits>

namespace psctl {

// Calls body(width), with a constant if it is at most kWidth. A loop of that length is then a few
// vector instructions, in place of a test for every way in which it might end.
template <size_t kWidth = 17, typename Body>
[[gnu::always_inline]] inline void WithWidth(size_t width, Body body) {
  if constexpr (kWidth == 0) {
    body(width);
  } else if (width == kWidth) {
    body(std::integral_constant<size_t, kWidth>());
  } else {
    WithWidth<kWidth - 1>(width, body);
  }
}

// Computes to[j] += factor * from[j]. REQUIRES: the arrays do not overlap.
[[gnu::always_inline]] inline void AddScaled(float factor, const float* from, size_t width,
                                             float* to) {
#pragma omp simd
  for (size_t j = 0; j < width; ++j) to[j] += factor * from[j];
}

// GCC unrolls a loop of constant length before it would vectorize it, so this spells out vectors.
template <size_t kWidth>
[[gnu::always_inline]] inline void AddScaled(float factor, const float* from,
                                             std::integral_constant<size_t, kWidth> /*width*/,
                                             float* to) {
  if constexpr (kWidth == 1) {
    *to += factor * *from;
  } else if constexpr (kWidth > 1) {
    constexpr size_t kLanes = std::bit_floor(kWidth);
    // NOLINTNEXTLINE(modernize-use-using): GCC ignores this attribute in a dependent alias.
    typedef float Lanes __attribute__((vector_size(kLanes * sizeof(float))));
    Lanes term;
    Lanes sum;
    std::memcpy(&term, from, sizeof term);
    std::memcpy(&sum, to, sizeof sum);
    sum += factor * term;
    std::memcpy(to, &sum, sizeof sum);
    AddScaled(factor, from + kLanes, std::integral_constant<size_t, kWidth - kLanes>(),
              to + kLanes);
  }
}

}  // namespace psctl
