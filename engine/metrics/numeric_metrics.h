#pragma once

#include "engine/metrics/metrics.h"
#include "engine/metrics/moments.h"

namespace psctl {

// Accumulates the sums from which predicted numbers are scored. It may be copied as bytes.
class NumericMetrics {
 public:
  struct Example {
    double label;
    double prediction;
    double loss;
    double baseline_loss;  // The loss of some constant prediction.
    double weight;
  };

  void Add(const Example& example);
  void Merge(const NumericMetrics& other);
  Scores Compute() const;

 private:
  uint64_t examples_ = 0;
  Moments labels_;
  Moments errors_;        // Each prediction minus its label.
  Moments extra_losses_;  // Each loss minus the baseline's.

  // Weighted sums.
  double absolute_error_ = 0;
  double loss_ = 0;
  double baseline_loss_ = 0;
};

}  // namespace psctl
