#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace psctl {

// Numbers distinct keys 0, 1, 2... in order of first appearance. No key is reserved.
// Const methods may run concurrently.
class KeyNumbering {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  KeyNumbering() { Reset(0); }

  // Forgets all keys, keeps its memory, and makes room for `max_keys` of them.
  // REQUIRES: max_keys < kAbsent
  void Reset(size_t max_keys);

  // Returns the key's number, which is the former size() if the key is new.
  // REQUIRES: the key is known, or size() < max_keys
  uint32_t Add(uint64_t key) {
    uint32_t& number = slots_[Locate(key)];
    if (number == kAbsent) {
      number = static_cast<uint32_t>(keys_.size());
      keys_.push_back(key);
    }
    return number;
  }

  // Returns the key's number, or kAbsent.
  uint32_t Find(uint64_t key) const { return slots_[Locate(key)]; }

  size_t size() const { return keys_.size(); }

  // Indexed by number.
  const std::vector<uint64_t>& keys() const { return keys_; }

 private:
  size_t Locate(uint64_t key) const {
    // Ready-made ids may differ in their high bits alone, so fold those in before multiplying.
    size_t slot = ((key ^ (key >> 32)) * 0x9e3779b97f4a7c15) >> shift_;
    while (slots_[slot] != kAbsent && keys_[slots_[slot]] != key) {
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  std::vector<uint32_t> slots_;
  std::vector<uint64_t> keys_;
  int shift_ = 0;
};

}  // namespace psctl
