#pragma once

#include <optional>
#include <vector>

namespace psctl {

// The location and the unit of a label that is a number. A net predicts such a label relative to
// them, so that the same learning rates suit seconds, prices and tiny fractions.
struct LabelScale {
  // The mean and the standard deviation. `sample` holds finite numbers, and may be empty.
  static LabelScale OfMoments(const std::vector<double>& sample);

  // Like OfMoments, but hardly moved by outliers in the highest and lowest tenths of the sample.
  static LabelScale OfBulk(std::vector<double> sample);

  // Whether both numbers are finite, and the spread is positive. A stored scale is checked with
  // this.
  bool IsSound() const;

  double center = 0;
  double spread = 1;
};

// Returns a bound if the few labels above it outweigh all the others, as the times of a stuck
// player do. They would then decide the mean that a head predicts.
std::optional<double> FindOutlierBound(std::vector<double> sample);

}  // namespace psctl
