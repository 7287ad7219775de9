#include "engine/ops/activation_sparsity.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/simd.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace psctl {
namespace {

// With fewer rows or columns, gathering the weights costs more than it saves.
constexpr size_t kLeastSide = 128;

// A stray costs as much as this many values of a busy column.
constexpr size_t kStrayCost = 8;

// The number of busy columns is a multiple of this SIMD width, which also limits how many shapes
// oneDNN generates code for.
constexpr size_t kLanes = 16;

PSCTL_VECTORIZED void CountNonzeros(const float* __restrict row, size_t width,
                                    uint32_t* __restrict counts) {
  for (size_t i = 0; i < width; ++i) counts[i] += row[i] != 0 ? 1 : 0;
}

PSCTL_VECTORIZED void MarkStrays(const float* __restrict row, const char* __restrict quiet,
                                 size_t width, char* __restrict marks) {
  for (size_t i = 0; i < width; ++i) marks[i] = static_cast<char>(quiet[i] & (row[i] != 0 ? 1 : 0));
}

#if defined(__x86_64__)
// Copies the columns whose bits are set in `masks`, 16 at a time. No compiler finds this form.
[[gnu::target("avx512f,popcnt")]] void CompressRow(const float* from,
                                                   std::span<const uint16_t> masks, float* to) {
  for (const uint16_t mask : masks) {
    const int count = std::popcount(mask);
    _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1 << count) - 1),
                          _mm512_maskz_compress_ps(mask, _mm512_maskz_loadu_ps(mask, from)));
    from += kLanes;
    to += count;
  }
}
#endif

void PickColumns(const float* from, std::span<const uint32_t> columns,
                 [[maybe_unused]] std::span<const uint16_t> masks, float* to) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return CompressRow(from, masks, to);
#endif
  for (const uint32_t column : columns) *to++ = from[column];
}

}  // namespace

void ActivationSparsity::Fill(size_t rows, size_t width) {
  rows_ = rows;
  width_ = width;
  busy_.resize(width);
  std::iota(busy_.begin(), busy_.end(), 0);
  stray_starts_.assign(rows + 1, 0);
  stray_columns_.clear();
}

void ActivationSparsity::Fit(const float* values, size_t rows, size_t width) {
  Fill(rows, width);
  if (std::min(rows, width) >= kLeastSide && ChooseBusy(values)) FindStrays(values);
}

// Chooses the busy columns from a sample of the rows, and returns false if all should stay busy. An
// unrepresentative sample costs time, but not correctness.
bool ActivationSparsity::ChooseBusy(const float* values) {
  std::vector<uint32_t> counts(width_);
  for (size_t i = 0; i < kLeastSide; ++i) {
    CountNonzeros(values + i * rows_ / kLeastSide * width_, width_, counts.data());
  }
  size_t busy = 0;
  size_t cost = 0;
  for (const uint32_t count : counts) {
    busy += count * kStrayCost >= kLeastSide ? 1 : 0;
    cost += std::min(count * kStrayCost, kLeastSide);
  }
  busy = RoundUp(std::max<size_t>(busy, 1), kLanes);
  // Require a saving of at least a quarter, to cover the cost of packing.
  if (busy >= width_ || cost * 4 > width_ * kLeastSide * 3) return false;
  std::stable_sort(busy_.begin(), busy_.end(),
                   [&counts](uint32_t a, uint32_t b) { return counts[a] > counts[b]; });
  busy_.resize(busy);
  std::sort(busy_.begin(), busy_.end());
  return true;
}

void ActivationSparsity::FindStrays(const float* values) {
  std::vector<char> quiet(width_, 1);
  for (const uint32_t column : busy_) quiet[column] = 0;
  std::vector<char> marks(RoundUp(width_, 64));
  for (size_t row = 0; row < rows_; ++row) {
    MarkStrays(values + row * width_, quiet.data(), width_, marks.data());
    for (size_t first = 0; first < width_; first += 64) {
      uint64_t found = 0;
      for (size_t i = 0; i < 64; i += 16) found |= uint64_t{MatchBytes(&marks[first + i], 1)} << i;
      for (; found != 0; found &= found - 1) {
        stray_columns_.push_back(static_cast<uint32_t>(first + std::countr_zero(found)));
      }
    }
    stray_starts_[row + 1] = stray_columns_.size();
  }
}

std::span<float> ActivationSparsity::Pack(std::span<float> values, AlignedFloats* buffer) const {
  if (full()) return values;
  float* packed = AtLeast(packed_size(), buffer);
  std::vector<uint16_t> masks(busy_.back() / kLanes + 1);
  for (const uint32_t column : busy_) masks[column / kLanes] |= 1 << column % kLanes;
  for (size_t row = 0; row < rows_; ++row) {
    const float* from = &values[row * width_];
    PickColumns(from, busy_, masks, packed + row * busy_.size());
    ForEachStray(row, [=](size_t column, size_t place) { packed[place] = from[column]; });
  }
  return {packed, packed_size()};
}

}  // namespace psctl
