#pragma once

#include <optional>
#include <vector>

#include "engine/plugin/accessor.h"

namespace psctl {

// Trains stored rows on the gradient of an L2 penalty, with their accessor's optimizers. It works
// on the rows' fields and not through the accessor's push, which would count the rows as seen. For
// one thread at a time.
class RowPenalty {
 public:
  // Returns nullopt unless the accessor declares the weights and the optimizers' states as fields
  // of 32-bit floats, under the names that psctl_field recommends. `accessor` must outlive the
  // result.
  static std::optional<RowPenalty> Of(const Accessor& accessor);

  // Takes one step of the optimizers in which the gradient of each weight is `factor` times that
  // weight. No other field changes. REQUIRES: every row has a head.
  Status Apply(const psctl_rows& rows, float factor, const psctl_step& step);

 private:
  // A row's scalar or its vector.
  struct Part {
    const Optimizer* optimizer;
    RowField weights;
    RowField state;  // The weights' field again, if the optimizer has no state.
  };

  RowPenalty() = default;
  Status Apply(const Part& part, const psctl_rows& rows, float factor, const psctl_step& step);

  std::vector<Part> parts_;
  float bound_ = 0;  // On the magnitude of a weight.

  std::vector<float*> weights_;
  std::vector<float*> states_;
  std::vector<const float*> gradients_;
  std::vector<float> gradient_values_;
  std::vector<float> shows_;
};

}  // namespace psctl
