// Helpers for loops whose conditions depend on the data, such as whether a cell is empty. A
// mispredicted branch costs as much as fifty instructions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace psctl {

// Returns an integer or pointer, and makes the compiler forget how it was computed. GCC otherwise
// turns a conditional move back into a branch wherever that saves a later instruction.
template <typename T>
[[gnu::always_inline]] inline T Opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Computes `condition ? a : b` without a branch.
template <typename T>
[[gnu::always_inline]] inline T Select(bool condition, T a, T b) {
  const T mask = Opaque(static_cast<T>(-static_cast<T>(condition)));
  return b ^ ((a ^ b) & mask);
}

// Collects the positions at which a condition holds, so that a later loop needs no test.
template <size_t kCapacity>
class PositionList {
 public:
  // REQUIRES: there are at most kCapacity calls.
  void AddIf(bool condition, size_t position) {
    positions_[size_] = static_cast<uint16_t>(position);
    size_ += condition ? 1 : 0;
  }

  const uint16_t* begin() const { return positions_.data(); }
  const uint16_t* end() const { return positions_.data() + size_; }

 private:
  static_assert(kCapacity <= UINT16_MAX);

  std::array<uint16_t, kCapacity> positions_;
  size_t size_ = 0;
};

}  // namespace psctl
