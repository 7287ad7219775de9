// Helpers for the host's loops over short vectors, such as embeddings.
#pragma once

#include <cstddef>
#include <type_traits>

namespace psctl {

// Calls body(width), with a constant if it is small. A loop of that length is then a few vector
// instructions, in place of a test for every way in which it might end.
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

[[gnu::always_inline]] inline void AddScaled(float factor, const float* __restrict from, auto width,
                                             float* __restrict to) {
  for (size_t j = 0; j < width; ++j) to[j] += factor * from[j];
}

}  // namespace psctl
