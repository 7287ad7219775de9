// Exponential functions for the host's loops. The standard library's are calls, which no loop can
// vectorize. These are accurate to a few units in the last place, and let a NaN through.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace psctl {

// e^x - minus, with x held to within 87 of zero. A `minus` of 1 loses no digits when x is small.
[[gnu::always_inline]] inline float FastExp(float x, float minus = 0) {
  // The limit is applied to the bits, because GCC would make branches of comparisons with floats.
  constexpr auto kLimit = std::bit_cast<int32_t>(87.0F);
  constexpr auto kInfinity = std::bit_cast<int32_t>(HUGE_VALF);
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t size = bits & INT32_MAX;
  const int32_t ones_if_nan = (kInfinity - size) >> 31;
  x = std::bit_cast<float>((bits & INT32_MIN) | (size < kLimit ? size : kLimit) | ones_if_nan);
  // x = n ln 2 + r, where |r| <= ln 2 / 2. The addition rounds n into the float's lowest bits. ln 2
  // is split in two, so that n times the first part is exact.
  constexpr float kRounder = 0x1.8p23F;
  constexpr float kLn2High = 0x1.62p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const float rounded = x * std::numbers::log2e_v<float> + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  const float power = std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
  // Taylor's series of e^r - 1.
  const float high_terms = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (0.5F + r * (1.0F / 6 + r * high_terms));
  return series * r * power + (power - minus);
}

[[gnu::always_inline]] inline float FastSigmoid(float x) { return 1 / (1 + FastExp(-x)); }

[[gnu::always_inline]] inline float FastTanh(float x) {
  const float growth = FastExp(2 * std::abs(x), 1);
  return std::copysign(growth / (growth + 2), x);
}

}  // namespace psctl
