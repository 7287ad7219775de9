// Some kernels give each cell of their grid to a team of threads, because the cell sums over a
// whole row. Their operator() takes the team as a third argument: a Warp on a GPU, and OneThread on
// the host. The two add in different orders, but each always in the same.
//
// Every thread of the team runs the body, and they share the work of the team's loops. So a body
// must keep to these rules:
// - It writes to memory only inside a loop, or in Once.
// - What turn i of a loop has written, only turn i of a later loop may read.
// - It does not use the team inside a loop.
#pragma once

#include <cmath>
#include <cstddef>
#include <type_traits>

#include "engine/device/portable.h"

namespace psctl::kernel {

inline constexpr unsigned kWarpThreads = 32;

// `count` rows of `width` numbers, which begin `stride` apart.
struct StridedRows {
  const float* first;
  size_t count;
  size_t stride;
  size_t width;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): a GPU has no std::array.
class OneThread {
 public:
  // One number for each turn of a loop that has up to kWarpThreads turns.
  using Tile = float[kWarpThreads];

  template <typename Turn>
  PSCTL_PORTABLE void ForEach(size_t count, const Turn& turn) const {
    for (size_t i = 0; i < count; ++i) turn(i);
  }

  template <typename Turn>
  PSCTL_PORTABLE void Once(const Turn& turn) const {
    turn();
  }

  // `term` must only read. Eight running sums let the compiler use vector instructions.
  template <typename Term>
  PSCTL_PORTABLE auto Sum(size_t count, const Term& term) const {
    using T = decltype(term(count));
    T sums[8] = {};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
#pragma omp simd
      for (size_t j = 0; j < 8; ++j) sums[j] += term(i + j);
    }
    T sum =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    for (; i < count; ++i) sum += term(i);
    return sum;
  }

  // Calls term(i) once for each i, and passes over NaNs.
  template <typename Term>
  PSCTL_PORTABLE float Max(size_t count, const Term& term) const {
    float largest = -INFINITY;
    for (size_t i = 0; i < count; ++i) {
      const float value = term(i);
      largest = value > largest ? value : largest;
    }
    return largest;
  }

  // y = kept * y + the sum of weights[j] * row j. It is a loop over the columns.
  PSCTL_PORTABLE void AddRows(const Tile& weights, StridedRows rows, float kept, float* y) const {
    size_t column = 0;
    for (; column + 16 <= rows.width; column += 16) AddColumns<16>(weights, rows, column, kept, y);
    for (; column + 8 <= rows.width; column += 8) AddColumns<8>(weights, rows, column, kept, y);
    for (; column + 4 <= rows.width; column += 4) AddColumns<4>(weights, rows, column, kept, y);
    for (; column < rows.width; ++column) AddColumns<1>(weights, rows, column, kept, y);
  }

 private:
  // With a constant width, the sums stay in one vector register.
  template <size_t kWidth>
  PSCTL_PORTABLE static void AddColumns(const Tile& weights, StridedRows rows, size_t column,
                                        float kept, float* y) {
    float sums[kWidth];
    for (size_t i = 0; i < kWidth; ++i) sums[i] = kept * y[column + i];
    for (size_t j = 0; j < rows.count; ++j) {
      const float* row = rows.first + j * rows.stride + column;
#pragma omp simd
      for (size_t i = 0; i < kWidth; ++i) sums[i] += weights[j] * row[i];
    }
    for (size_t i = 0; i < kWidth; ++i) y[column + i] = sums[i];
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

// One thread's view of a GPU's warp, with OneThread's functions. The thread takes turn `lane` of a
// loop, and every kWarpThreads-th after it, so neighbours read neighbouring numbers.
template <typename Shuffle>
struct Warp {
  struct Tile {
    PSCTL_PORTABLE float& operator[](size_t /*turn*/) { return own; }

    float own;
  };

  template <typename Turn>
  PSCTL_PORTABLE void ForEach(size_t count, const Turn& turn) const {
    for (size_t i = lane; i < count; i += kWarpThreads) turn(i);
  }

  template <typename Turn>
  PSCTL_PORTABLE void Once(const Turn& turn) const {
    if (lane == 0) turn();
  }

  // Both threads of a pair add the same two numbers, so all end with the same bits.
  template <typename Term>
  PSCTL_PORTABLE auto Sum(size_t count, const Term& term) const {
    decltype(term(count)) sum = 0;
    ForEach(count, [&](size_t i) { sum += term(i); });
    for (unsigned bit = kWarpThreads / 2; bit > 0; bit /= 2) sum += shuffle(sum, lane ^ bit);
    return sum;
  }

  template <typename Term>
  PSCTL_PORTABLE float Max(size_t count, const Term& term) const {
    float largest = -INFINITY;
    ForEach(count, [&](size_t i) { largest = std::fmax(largest, term(i)); });
    for (unsigned bit = kWarpThreads / 2; bit > 0; bit /= 2) {
      largest = std::fmax(largest, shuffle(largest, lane ^ bit));
    }
    return largest;
  }

  // A thread without a column still takes part, because the others need its weight.
  PSCTL_PORTABLE void AddRows(const Tile& weights, StridedRows rows, float kept, float* y) const {
    for (size_t first = 0; first < rows.width; first += kWarpThreads) {
      const size_t column = first + lane;
      const bool has_column = column < rows.width;
      float sum = has_column ? kept * y[column] : 0;
      for (unsigned j = 0; j < rows.count; ++j) {
        const float weight = shuffle(weights.own, j);
        if (has_column) sum += weight * rows.first[j * rows.stride + column];
      }
      if (has_column) y[column] = sum;
    }
  }

  unsigned lane;

  // shuffle(value, other) returns the `value` of the lane `other`. All lanes must call it together.
  Shuffle shuffle;
};

template <typename Body>
inline constexpr bool kUsesTeam = std::is_invocable_v<Body, size_t, size_t, OneThread>;

}  // namespace psctl::kernel
