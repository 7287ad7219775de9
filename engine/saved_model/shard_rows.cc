#include "engine/saved_model/shard_rows.h"

#include <algorithm>

#include "engine/base/bytes.h"

namespace psctl {

void ShardRows::Reset(size_t row_width) {
  width = row_width;
  keys.clear();
  values.clear();
  deleted.clear();
}

void ShardRows::Add(uint64_t key, std::span<const float> row) {
  keys.push_back(key);
  AppendAll(row, &values);
}

void ShardRows::Filter(std::span<const uint8_t> keep) {
  size_t kept = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keep[i] == 0) continue;
    keys[kept] = keys[i];
    std::memmove(&values[kept++ * width], &values[i * width], width * sizeof(float));
  }
  keys.resize(kept);
  values.resize(kept * width);
}

void FoldShards(std::span<const ShardRows> layers, ShardRows* folded) {
  struct Change {
    uint64_t key;
    const float* row;  // Null for a deletion.
  };
  std::vector<Change> changes;
  for (const ShardRows& layer : layers.subspan(1)) {
    for (size_t i = 0; i < layer.keys.size(); ++i) {
      changes.push_back({layer.keys[i], layer.Row(i).data()});
    }
    for (const uint64_t key : layer.deleted) changes.push_back({key, nullptr});
  }
  std::stable_sort(changes.begin(), changes.end(),
                   [](Change a, Change b) { return a.key < b.key; });

  const ShardRows& base = layers[0];
  folded->Reset(base.width);
  size_t next = 0;
  for (size_t i = 0; i < changes.size(); ++i) {
    const Change change = changes[i];
    if (i + 1 < changes.size() && changes[i + 1].key == change.key) continue;
    for (; next < base.keys.size() && base.keys[next] <= change.key; ++next) {
      if (base.keys[next] < change.key) folded->Add(base.keys[next], base.Row(next));
    }
    if (change.row != nullptr) folded->Add(change.key, {change.row, base.width});
  }
  for (; next < base.keys.size(); ++next) folded->Add(base.keys[next], base.Row(next));
}

}  // namespace psctl
