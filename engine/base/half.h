// IEEE 754 floats of 16 bits.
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
  // With its leading 1, the fraction carries into the exponent, as it should.
  const auto fraction = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) +
                               fraction);
}

}  // namespace psctl
