#include "engine/base/key_numbering.h"

#include <bit>

namespace psctl {

void KeyNumbering::Reset(size_t max_keys) {
  const size_t slots = std::bit_ceil(2 * max_keys + 2);
  slots_.assign(slots, kAbsent);
  shift_ = 64 - std::countr_zero(slots);
  keys_.clear();
  keys_.reserve(max_keys);
}

}  // namespace psctl
