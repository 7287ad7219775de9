#include "engine/base/key_numbering.h"

#include <bit>

#include "engine/base/bytes.h"

namespace psctl {

void KeyNumbering::Reset(size_t max_keys) {
  const size_t slots = std::bit_ceil(2 * max_keys + 2);
  slots_.assign(slots, kAbsent);
  shift_ = 64 - std::countr_zero(slots);
  AtLeast(max_keys + 1, &keys_);
  size_ = 0;
}

void KeyNumbering::AddAll(std::span<const uint64_t> keys, uint32_t* numbers) {
  const size_t shift = shift_;
  uint32_t size = size_;
  for (const uint64_t key : keys) *numbers++ = Enter(key, shift, &size);
  size_ = size;
}

void KeyNumbering::Reserve(size_t max_keys) {
  const size_t count = size_;
  Reset(max_keys);
  for (size_t i = 0; i < count; ++i) Add(keys_[i]);
}

}  // namespace psctl
