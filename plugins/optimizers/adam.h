// The base of adam and shared_adam. Their state ends with beta1^t and beta2^t for the next step t,
// so each row has its own bias correction.
#pragma once

#include "rule.h"

namespace psctl::plugin {

struct AdamBase : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.001), Decay("beta1", 0.9, "The decay of the mean gradient."),
      Decay("beta2", 0.999, "The decay of the mean squared gradient."),
      Number("epsilon", 1e-8, kSmall, kLarge, "Added to the root of the mean square.")};

  explicit AdamBase(const Settings& settings)
      : beta1(settings.Float("beta1")),
        beta2(settings.Float("beta2")),
        epsilon(settings.Float("epsilon")) {}

  void InitPowers(float* powers) const {
    powers[0] = beta1;
    powers[1] = beta2;
  }

  // Returns this step's bias-corrected rate, and advances the powers.
  float NextRate(float rate, float* powers) const {
    const float corrected = rate * std::sqrt(1 - powers[1]) / (1 - powers[0]);
    powers[0] *= beta1;
    powers[1] *= beta2;
    return corrected;
  }

  // Updates both moments, and returns the direction of the step.
  float Direction(float g, float& m, float& v) const {
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    return m / (std::sqrt(v) + epsilon);
  }

  float beta1;
  float beta2;
  float epsilon;
};

}  // namespace psctl::plugin
