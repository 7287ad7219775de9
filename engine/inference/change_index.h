#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/base/bytes.h"

namespace psctl {

// For the keys of one shard that deltas have changed or deleted: which delta did so last. Deltas
// are numbered from 1. It takes about 17 bytes for a key, however wide the rows are. Const methods
// may run concurrently.
//
// `hash` is always Mix(key), which identifies the key as well as the key itself does.
class ChangeIndex {
 public:
  static constexpr size_t kMaxDeltas = (1 << 15) - 1;

  explicit ChangeIndex(size_t shard);

  // The number of keys whose last change is not a deletion.
  size_t live_keys() const { return live_keys_; }

  [[gnu::always_inline]] void Prefetch(uint64_t hash) const {
    __builtin_prefetch(&entries_[Home(hash)]);
  }

  // Returns the last of the first `deltas` deltas that changed or deleted the key, or 0 if none
  // did. REQUIRES: at most one later delta has been added.
  size_t Find(uint64_t hash, size_t deltas) const {
    const Entry& entry = entries_[Probe(hash)];
    return entry.last <= deltas ? entry.last : entry.previous;
  }

  // REQUIRES: deltas are added in order, and each changes a key at most once.
  void Add(uint64_t hash, size_t delta, bool is_deletion);

  // Returns true the first time that it is called for a key. REQUIRES: the key has been added.
  bool Mark(uint64_t hash);

 private:
  struct Entry {
    char hash[sizeof(uint64_t)];  // As bytes, so that an entry needs no padding.
    uint32_t last : 15;           // 0 in an empty slot.
    uint32_t previous : 15;
    uint32_t is_deleted : 1;
    uint32_t is_marked : 1;
  };

  // The top bits of the hash select the shard, so the slot comes from the low ones.
  size_t Home(uint64_t hash) const { return ((hash & UINT32_MAX) * entries_.size()) >> 32; }

  // Returns the key's slot, or the empty slot where it belongs.
  size_t Probe(uint64_t hash) const {
    size_t slot = Home(hash);
    while (entries_[slot].last != 0 && Load<uint64_t>(entries_[slot].hash) != hash) {
      if (++slot == entries_.size()) slot = 0;
    }
    return slot;
  }

  void Grow();

  std::vector<Entry> entries_;
  size_t keys_ = 0;
  size_t live_keys_ = 0;
};

}  // namespace psctl
