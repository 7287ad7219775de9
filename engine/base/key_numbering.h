#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/branchless.h"

namespace psctl {

// Numbers distinct keys 0, 1, 2... in order of first appearance. Every 64-bit value is a valid key.
// Const methods may run concurrently.
class KeyNumbering {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  KeyNumbering() { Reset(0); }

  // Removes all keys and makes room for `max_keys` keys, reusing the allocated memory.
  // REQUIRES: max_keys < kAbsent
  void Reset(size_t max_keys);

  // Makes room for `max_keys` keys, keeping the current keys. REQUIRES: max_keys >= size()
  void Reserve(size_t max_keys);

  // Returns the key's number, which is the former size() if the key is new.
  // REQUIRES: the key is known, or size() < max_keys
  uint32_t Add(uint64_t key) { return Enter(key, shift_, &size_); }

  // Adds each key and writes its number to `numbers`. Faster than calling Add in a loop.
  void AddAll(std::span<const uint64_t> keys, uint32_t* numbers);

  // Returns the key's number, or kAbsent.
  uint32_t Find(uint64_t key) const {
    size_t slot = Home(key, shift_);
    while (slots_[slot] != kAbsent && keys_[slots_[slot]] != key) slot = After(slot);
    return slots_[slot];
  }

  size_t size() const { return size_; }

  // Indexed by number. Valid until Reset or Reserve.
  std::span<const uint64_t> keys() const { return {keys_.data(), size_}; }

 private:
  // Returns the first slot to probe. Keys that are not hashes may differ only in their high bits,
  // so the high half is folded into the low half before multiplying.
  static size_t Home(uint64_t key, size_t shift) {
    return ((key ^ (key >> 32)) * 0x9e3779b97f4a7c15) >> shift;
  }
  size_t After(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  // Finds or inserts `key`. To avoid an unpredictable branch on whether the key is new, the key is
  // first stored under the next unused number, and an empty slot is read as that number. The probe
  // loop then stops at an empty slot just as it does at a match.
  uint32_t Enter(uint64_t key, size_t shift, uint32_t* size) {
    const uint32_t next = *size;
    keys_[next] = key;
    size_t slot = Home(key, shift);
    uint32_t number = 0;
    while (keys_[number = Opaque(std::min(slots_[slot], next))] != key) slot = After(slot);
    slots_[slot] = number;
    *size = next + (number == next ? 1 : 0);
    return number;
  }

  std::vector<uint32_t> slots_;
  std::vector<uint64_t> keys_;  // Has a spare element, which Enter writes even for a known key.
  uint32_t size_ = 0;
  size_t shift_ = 0;
};

}  // namespace psctl
