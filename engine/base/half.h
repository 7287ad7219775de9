// Conversions for 16-bit floats: IEEE 754 half precision, and bfloat16.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace psctl {

inline constexpr double kMaxHalf = 65504;

inline float FromHalf(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1f;
  const uint32_t fraction = bits & 0x3ff;
  const float size =
      exponent == 0
          ? static_cast<float>(fraction) * 0x1p-24F
          : std::bit_cast<float>((exponent == 0x1f ? 0xff : exponent + 112) << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -size : size;
}

// Rounds to the nearest. REQUIRES: |value| <= kMaxHalf
inline uint16_t ToHalf(double value) {
  const double size = std::abs(value);
  const int exponent = std::max(std::ilogb(size), -14);
  // `fraction` includes the implicit leading 1, which the addition carries into the exponent field.
  const auto fraction = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) +
                               fraction);
}

// Rounds to the nearest. A NaN stays a NaN, unless rounding clears or overflows its payload.
inline uint16_t ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

}  // namespace psctl
