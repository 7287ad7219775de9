#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/aligned.h"

namespace psctl {

// The sparsity pattern of a matrix of activations. Within a few hundred steps, most units of a wide
// ReLU layer fire for hardly any example. Products then need only the "busy" columns, which are
// stored densely, and the "strays": the few nonzero values in the other, "quiet" columns.
//
// A matrix is "packed" to a pattern as [rows][busy().size()], followed by the strays, row by row.
// If all columns are busy, the packed matrix equals the plain matrix.
class ActivationSparsity {
 public:
  // Makes all columns busy.
  void Fill(size_t rows, size_t width);

  // Chooses a pattern that covers every nonzero of `values`. All columns stay busy unless a sparser
  // pattern would be faster.
  void Fit(const float* values, size_t rows, size_t width);

  bool full() const { return busy_.size() == width_; }
  size_t rows() const { return rows_; }
  size_t packed_size() const { return rows_ * busy_.size() + stray_columns_.size(); }

  // The indices of the busy columns, in ascending order.
  std::span<const uint32_t> busy() const { return busy_; }

  // Calls visit(column, index in the packed matrix) for each stray of `row`.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachStray(size_t row, Visit visit) const {
    const size_t first = rows_ * busy_.size();
    for (size_t i = stray_starts_[row]; i < stray_starts_[row + 1]; ++i) {
      visit(size_t{stray_columns_[i]}, first + i);
    }
  }

  // Packs `values`, dropping anything outside the pattern. The result points into `buffer`, or is
  // `values` itself if the pattern is full.
  std::span<float> Pack(std::span<float> values, AlignedFloats* buffer) const;

 private:
  bool ChooseBusy(const float* values);
  void FindStrays(const float* values);

  size_t rows_ = 0;
  size_t width_ = 0;
  std::vector<uint32_t> busy_;
  std::vector<size_t> stray_starts_;  // [rows + 1]
  std::vector<uint32_t> stray_columns_;
};

// A packed matrix.
struct Packed {
  const ActivationSparsity& sparsity;
  const float* values;
};

}  // namespace psctl
