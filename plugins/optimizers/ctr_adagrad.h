// What ctr_adagrad and ctr_std_adagrad share. Both divide the gradient by the show count, and damp
// a step by the squares summed before it.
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
