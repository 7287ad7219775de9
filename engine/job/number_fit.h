#pragma once

#include <cstddef>
#include <vector>

namespace psctl {

// The quantile transform that transform = "auto" fits to one number. It uses the ranks of a sample,
// so neither the number's unit nor its outliers matter. man/psctl-data.7.md has the formulas.
struct NumberFit {
  static constexpr size_t kMaxBins = 1024;

  // A sample of this size estimates quantiles to within a few tenths of a percent.
  static constexpr size_t kFullSample = 100'000;

  // `sample` holds finite numbers in any order, and may be empty.
  static NumberFit Of(std::vector<double> sample, size_t max_bins);

  // Returns the net's input for x: linear interpolation between the knots, constant beyond the
  // ends.
  float Scale(double x) const;

  // How many boundaries are at or below x.
  size_t Bin(double x) const;

  // Whether Scale and Bin may be called. A stored fit is checked with this.
  bool IsSound(size_t max_bins) const;

  bool operator==(const NumberFit&) const = default;

  std::vector<double> knots;       // Ascending.
  std::vector<double> values;      // At each knot.
  std::vector<double> boundaries;  // Ascending, and fewer than max_bins.
};

}  // namespace psctl
