#pragma once

#include <cstdint>

#include "engine/base/hash.h"

namespace psctl {

// A pseudo-random generator whose output depends only on its constructor's arguments. The standard
// distributions are avoided because their results differ between standard libraries.
class Random {
 public:
  // `stream` and `item` select unrelated sequences under one seed.
  constexpr explicit Random(uint64_t seed, uint64_t stream = 0, uint64_t item = 0)
      : state_(Mix(Mix(Mix(seed) ^ stream) ^ item)) {}

  constexpr uint64_t Next() { return Mix(state_++); }
  constexpr void Skip(uint64_t draws) { state_ += draws; }

  // Uniform in [0, 1).
  float Uniform() { return static_cast<float>(Next() >> 40) * 0x1p-24F; }

  // Uniform in [0, n), with a bias below n / 2^64. REQUIRES: n > 0
  uint64_t Below(uint64_t n) { return Next() % n; }

 private:
  uint64_t state_;
};

}  // namespace psctl
