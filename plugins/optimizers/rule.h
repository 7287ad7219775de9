// What the bundled optimizers share.
#pragma once

#include <cmath>
#include <psctl/helper/optimizer.hpp>

namespace psctl::plugin {

// A decay factor, which must stay below 1 as a float.
constexpr psctl_setting Decay(const char* name, double fallback, const char* help) {
  return Number(name, fallback, 0, 0.9999999, help);
}

inline float MeanSquare(const float* values, size_t count) {
  float sum = 0;
  for (size_t i = 0; i < count; ++i) sum += values[i] * values[i];
  return sum / static_cast<float>(count);
}

}  // namespace psctl::plugin
