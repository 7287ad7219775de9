// The kernels of the norms, and of the ops that have a weight for each column. kernels.h says what
// all kernels share.
#pragma once

#include "engine/device/team.h"

namespace psctl::kernel {

// Batch and layer norms add this to the variance.
inline constexpr float kNormEpsilon = 1e-5F;

// Grid: [1][width]. What NormFactors computes from a norm's running statistics.
struct ReadNormStats {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t column) const {
    means[column] = static_cast<float>(stats[width + column] / stats[column]);
    scales[column] = static_cast<float>(std::sqrt(stats[column] / stats[2 * width + column]));
  }

  const double* stats;
  size_t width;
  float* means;
  float* scales;
};

// Grid: [1][width]. `sums` has each column's sum, and then its sum of squared deviations from
// `earlier_means`. This makes the deviations those from the batch's own mean, and computes the
// factors that normalize the batch.
struct FitBatch {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t column) const {
    const double mean = sums[column] / rows;
    const double shift = mean - earlier_means[column];
    const double variance =
        std::fmax(sums[width + column] / rows - shift * shift, double{kNormEpsilon});
    sums[width + column] = variance * rows;
    means[column] = static_cast<float>(mean);
    scales[column] = static_cast<float>(1 / std::sqrt(variance));
  }

  double rows;
  size_t width;
  const float* earlier_means;
  double* sums;
  float* means;
  float* scales;
};

// Grid: [rows][width], in place. The backward pass of a norm by the batch's own statistics.
struct BatchNormGradient {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    const size_t i = row * width + column;
    dy[i] = scales[column] * (dy[i] - share * (sums[column] + y[i] * product_sums[column]));
  }

  const float* y;
  size_t width;
  const float* scales;
  const float* sums;          // Of dy.
  const float* product_sums;  // Of dy * y.
  float share;                // 1 / rows.
  float* dy;
};

// Grid: [rows][1], of teams. Gives each row a mean of 0 and a variance of 1, and keeps the factor
// for that.
struct NormalizeRow {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/, Team team = {}) const {
    const float* from = x + row * width;
    float* to = y + row * width;
    const auto count = static_cast<float>(width);
    const float mean = team.Sum(width, [=](size_t i) { return from[i]; }) / count;
    const float squares =
        team.Sum(width, [=](size_t i) { return (from[i] - mean) * (from[i] - mean); });
    const float scale = 1 / std::sqrt(squares / count + kNormEpsilon);
    team.ForEach(width, [=](size_t i) { to[i] = (from[i] - mean) * scale; });
    team.Once([&] { scales[row] = scale; });
  }

  const float* x;
  size_t width;
  float* scales;
  float* y;
};

// Grid: [rows][1], of teams, in place. The backward pass of NormalizeRow.
struct RowNormGradient {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/, Team team = {}) const {
    const float* output = y + row * width;
    float* gradient = dy + row * width;
    const auto count = static_cast<float>(width);
    const float mean = team.Sum(width, [=](size_t i) { return gradient[i]; }) / count;
    const float slope = team.Sum(width, [=](size_t i) { return gradient[i] * output[i]; }) / count;
    const float scale = scales[row];
    team.ForEach(width,
                 [=](size_t i) { gradient[i] = scale * (gradient[i] - mean - output[i] * slope); });
  }

  const float* y;
  size_t width;
  const float* scales;
  float* dy;
};

// Grid: [rows][width].
struct Affine {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    y[row * width + column] = x[row * width + column] * gains[column] + bias[column];
  }

  const float* x;
  size_t width;
  const float* gains;
  const float* bias;
  float* y;
};

// Grid: [rows][width]. Lets a share of what a gate took from x through again.
struct Leak {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    const size_t i = row * width + column;
    y[i] = gated[i] + slopes[column] * (x[i] - gated[i]);
  }

  const float* x;
  const float* gated;
  size_t width;
  const float* slopes;
  float* y;
};

// Grid: [rows][width]. The backward pass of Leak. It turns dy into the terms of the slopes'
// gradient, which are yet to be summed over the rows.
struct LeakGradient {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    const size_t i = row * width + column;
    const float gradient = dy[i];
    dx[i] = slopes[column] * gradient;
    dgated[i] = (1 - slopes[column]) * gradient;
    dy[i] = gradient * (x[i] - gated[i]);
  }

  const float* x;
  const float* gated;
  size_t width;
  const float* slopes;
  float* dy;
  float* dx;
  float* dgated;
};

}  // namespace psctl::kernel
