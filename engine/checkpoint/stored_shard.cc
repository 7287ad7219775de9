#include "engine/checkpoint/stored_shard.h"

#include <algorithm>

#include "engine/base/key_numbering.h"

namespace psctl {
namespace {

void AppendRow(const StoredShard& from, size_t i, StoredShard* to) {
  to->keys.push_back(from.keys[i]);
  to->heads.push_back(from.heads[i]);
  to->tails.push_back(from.tails[i]);
  to->flags.push_back(from.flags[i]);
}

void ReplaceRow(const StoredShard& from, size_t i, size_t place, StoredShard* to) {
  to->keys[place] = from.keys[i];
  to->heads[place] = from.heads[i];
  to->tails[place] = from.tails[i];
  to->flags[place] = from.flags[i];
}

void RemoveHeadlessRows(StoredShard* shard) {
  size_t kept = 0;
  for (size_t i = 0; i < shard->keys.size(); ++i) {
    if (shard->heads[i] != nullptr) ReplaceRow(*shard, i, kept++, shard);
  }
  shard->keys.resize(kept);
  shard->heads.resize(kept);
  shard->tails.resize(kept);
  shard->flags.resize(kept);
}

}  // namespace

StoredShard StoredShard::Of(SweptShard& swept) {
  StoredShard shard;
  shard.whole = swept.whole;
  shard.deleted = swept.deleted;
  shard.unpublished_deletions = swept.unpublished_deletions;
  const size_t count = swept.rows.size();
  shard.keys.resize(count);
  shard.heads.resize(count);
  shard.tails.resize(count);
  shard.flags.resize(count);
  for (size_t i = 0; i < count; ++i) {
    Row& row = swept.rows[i];
    shard.keys[i] = row.key;
    shard.heads[i] = row.head();
    shard.tails[i] = swept.rows.TailOf(row);
    shard.flags[i] = row.flags & Row::kStoredFlags;
  }
  return shard;
}

// Only the keys of the later layers are indexed, because the first is usually much the largest.
StoredShard FoldLayers(std::vector<StoredShard> layers) {
  constexpr size_t kNoRow = SIZE_MAX;
  StoredShard folded = std::move(layers[0]);
  const std::span<StoredShard> later = std::span(layers).subspan(1);
  if (later.empty()) return folded;
  size_t changes = 0;
  for (const StoredShard& layer : later) changes += layer.keys.size() + layer.deleted.size();
  KeyNumbering changed;
  changed.Reset(changes);
  for (const StoredShard& layer : later) {
    for (const uint64_t key : layer.keys) changed.Add(key);
    for (const uint64_t key : layer.deleted) changed.Add(key);
  }
  std::vector<size_t> places(changed.size(), kNoRow);
  for (size_t i = 0; changes > 0 && i < folded.keys.size(); ++i) {
    const uint32_t number = changed.Find(folded.keys[i]);
    if (number != KeyNumbering::kAbsent) places[number] = i;
  }

  for (StoredShard& layer : later) {
    for (const uint64_t key : layer.deleted) {
      const size_t place = std::exchange(places[changed.Find(key)], kNoRow);
      if (place != kNoRow) folded.heads[place] = nullptr;
    }
    if (!folded.whole) AppendAll(layer.deleted, &folded.deleted);
    for (size_t i = 0; i < layer.keys.size(); ++i) {
      size_t& place = places[changed.Find(layer.keys[i])];
      if (place != kNoRow) {
        ReplaceRow(layer, i, place, &folded);
        continue;
      }
      place = folded.keys.size();
      AppendRow(layer, i, &folded);
    }
    std::ranges::move(layer.records, std::back_inserter(folded.records));
  }
  RemoveHeadlessRows(&folded);
  std::ranges::sort(folded.deleted);
  folded.deleted.erase(std::unique(folded.deleted.begin(), folded.deleted.end()),
                       folded.deleted.end());
  folded.unpublished_deletions = std::move(later.back().unpublished_deletions);
  return folded;
}

}  // namespace psctl
