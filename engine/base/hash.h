// Hash functions. Stored keys, shards and checksums depend on their results, which must never
// change.
#pragma once

#include <cstdint>
#include <string_view>

namespace psctl {

// XXH3, 64 bits.
uint64_t Hash(std::string_view bytes, uint64_t seed = 0);

// The SplitMix64 step: a bijection in which every input bit affects every output bit.
constexpr uint64_t Mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace psctl
