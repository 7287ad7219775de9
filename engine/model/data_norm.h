#pragma once

#include <span>
#include <vector>

namespace psctl {

// Centres and scales each input column by running statistics, never by the batch's own, so that
// training and serving compute the same thing.
//
// The statistics are three arrays in a row: each column's count N, sum S and sum of squared
// deviations Q. The output is (x - S/N) * sqrt(N/Q).
class DataNorm {
 public:
  static size_t NormStatsSize(size_t width) { return 3 * width; }

  // Sets statistics under which the layer changes nothing.
  static void Initialize(std::span<double> norm_stats);

  // Gives a batch's increments what does not depend on its values: N, and a little for Q.
  static void AddRows(size_t rows, std::span<double> increments);

  // Works out each column's S/N and sqrt(N/Q). Forward does so itself.
  void Prepare(std::span<const double> norm_stats);
  const std::vector<float>& means() const { return means_; }
  const std::vector<float>& scales() const { return scales_; }

  // Normalises the rows of `x` in place. If `increments` is not null, it gets what these rows add
  // to the statistics.
  void Forward(std::span<const double> norm_stats, std::span<float> x, double* increments);

  // Turns the gradient of the last Forward's output into that of its input.
  void Backward(std::span<float> gradient) const;

 private:
  std::vector<float> means_;
  std::vector<float> scales_;
};

}  // namespace psctl
