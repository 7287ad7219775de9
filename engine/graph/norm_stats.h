// The running statistics of a norm are three arrays in a row: each column's count N, sum S and sum
// of squared deviations Q. A step does not give them a gradient, but what its rows add to them.
// DenseTable::UpdateNormStats merges that in.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace psctl {

// Sets statistics under which a norm changes nothing, as if that many rows of mean 0 and variance 1
// had been seen.
inline void InitializeNormStats(double prior_rows, std::span<double> stats) {
  const size_t width = stats.size() / 3;
  std::ranges::fill(stats, prior_rows);
  std::fill_n(stats.data() + width, width, 0);
}

// A norm's output is (x - mean) * scale.
struct NormFactors {
  void Compute(std::span<const double> stats) {
    const size_t width = stats.size() / 3;
    means.resize(width);
    scales.resize(width);
    for (size_t i = 0; i < width; ++i) {
      means[i] = static_cast<float>(stats[width + i] / stats[i]);
      scales[i] = static_cast<float>(std::sqrt(stats[i] / stats[2 * width + i]));
    }
  }

  std::vector<float> means;   // S / N
  std::vector<float> scales;  // sqrt(N / Q)
};

}  // namespace psctl
