// The base of ctr_adagrad and ctr_std_adagrad. Both divide the gradient by the show count, and damp
// a step by the sum of squared gradients of the earlier steps.
#pragma once

#include "rule.h"

namespace psctl::plugin {

struct CtrAdagradBase : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.05),
      Number("initial_g2sum", 3, kSmall, kLarge, "The larger, the later steps begin to shrink.")};

  explicit CtrAdagradBase(const Settings& settings) : initial(settings.Float("initial_g2sum")) {}

  float Damping(float squares) const { return std::sqrt(initial / (initial + squares)); }

  float initial;
};

}  // namespace psctl::plugin
