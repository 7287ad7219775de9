#include "engine/inference/change_index.h"

#include <utility>

namespace psctl {

// Shards fill at the same rate. Different sizes keep them from all growing for the same delta.
ChangeIndex::ChangeIndex(size_t shard) : entries_(32 + shard % 8) {}

void ChangeIndex::Add(uint64_t hash, size_t delta, bool is_deletion) {
  if (5 * keys_ >= 4 * entries_.size()) Grow();
  Entry& entry = entries_[Probe(hash)];
  if (entry.last == 0) {
    std::memcpy(entry.hash, &hash, sizeof hash);
    ++keys_;
  } else if (entry.is_deleted == 0) {
    --live_keys_;
  }
  entry.previous = entry.last;
  entry.last = delta;
  entry.is_deleted = is_deletion ? 1 : 0;
  if (!is_deletion) ++live_keys_;
}

bool ChangeIndex::Mark(uint64_t hash) {
  Entry& entry = entries_[Probe(hash)];
  if (entry.is_marked != 0) return false;
  entry.is_marked = 1;
  return true;
}

// The steps are small, because this is most of a mapped model's memory.
void ChangeIndex::Grow() {
  const std::vector<Entry> old =
      std::exchange(entries_, std::vector<Entry>(entries_.size() * 5 / 4));
  for (const Entry& entry : old) {
    if (entry.last != 0) entries_[Probe(Load<uint64_t>(entry.hash))] = entry;
  }
}

}  // namespace psctl
