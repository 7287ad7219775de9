#include "engine/model/data_norm.h"

#include <algorithm>
#include <cmath>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

// The statistics start as if this many rows of mean 0 and variance 1 had been seen.
constexpr double kPriorRows = 1e4;

// Each row adds this to Q, which bounds the scale of a constant column.
constexpr double kEpsilon = 1e-4;

PSCTL_VECTORIZED void Accumulate(std::span<const float> x, const float* means, size_t width,
                                 double* __restrict sums, double* __restrict squares) {
  for (size_t row = 0; row < x.size(); row += width) {
    for (size_t i = 0; i < width; ++i) {
      const double deviation = x[row + i] - means[i];
      sums[i] += x[row + i];
      squares[i] += deviation * deviation;
    }
  }
}

PSCTL_VECTORIZED void Normalize(const float* __restrict means, const float* __restrict scales,
                                size_t width, std::span<float> x) {
  for (size_t row = 0; row < x.size(); row += width) {
    for (size_t i = 0; i < width; ++i) x[row + i] = (x[row + i] - means[i]) * scales[i];
  }
}

PSCTL_VECTORIZED void ScaleColumns(const float* __restrict scales, size_t width,
                                   std::span<float> x) {
  for (size_t row = 0; row < x.size(); row += width) {
    for (size_t i = 0; i < width; ++i) x[row + i] *= scales[i];
  }
}

}  // namespace

void DataNorm::Initialize(std::span<double> norm_stats) {
  const size_t width = norm_stats.size() / 3;
  std::fill(norm_stats.begin(), norm_stats.end(), kPriorRows);
  std::fill_n(norm_stats.data() + width, width, 0);
}

void DataNorm::AddRows(size_t rows, std::span<double> increments) {
  const size_t width = increments.size() / 3;
  std::fill_n(increments.data(), width, static_cast<double>(rows));
  for (double& squares : increments.last(width)) squares += static_cast<double>(rows) * kEpsilon;
}

void DataNorm::Prepare(std::span<const double> norm_stats) {
  const size_t width = norm_stats.size() / 3;
  means_.resize(width);
  scales_.resize(width);
  for (size_t i = 0; i < width; ++i) {
    means_[i] = static_cast<float>(norm_stats[width + i] / norm_stats[i]);
    scales_[i] = static_cast<float>(std::sqrt(norm_stats[i] / norm_stats[2 * width + i]));
  }
}

void DataNorm::Forward(std::span<const double> norm_stats, std::span<float> x, double* increments) {
  Prepare(norm_stats);
  const size_t width = means_.size();
  if (increments != nullptr) {
    std::fill_n(increments, norm_stats.size(), 0);
    AddRows(x.size() / width, {increments, norm_stats.size()});
    Accumulate(x, means_.data(), width, increments + width, increments + 2 * width);
  }
  Normalize(means_.data(), scales_.data(), width, x);
}

void DataNorm::Backward(std::span<float> gradient) const {
  ScaleColumns(scales_.data(), scales_.size(), gradient);
}

}  // namespace psctl
