#include "engine/saved_model/version_part.h"

#include <algorithm>

#include "engine/base/cpu.h"

namespace psctl {

Status WriteVersionShard(const Accessor& accessor, size_t shard, SweptShard& swept,
                         ModelTableWriter* writer) {
  ShardRows rows;
  rows.Reset(accessor.layout().pull_width());
  rows.values.resize(swept.rows.size() * rows.width);
  PSCTL_TRY(swept.rows.ForEachGroup([&](const RowGroup& group) {
    float* values = &rows.values[rows.keys.size() * rows.width];
    AppendAll(std::span(group.keys).first(group.count), &rows.keys);
    return accessor.Pull(group.view(), values);
  }));
  if (!AllFinite(rows.values)) return Diverged("the accessor pulls a value that is not finite");
  // A key that was evicted and has come back needs only its new row.
  rows.deleted = std::move(swept.deleted);
  std::erase_if(rows.deleted,
                [&](uint64_t key) { return std::ranges::binary_search(rows.keys, key); });
  std::ranges::sort(rows.deleted);
  return writer->Add(shard, rows);
}

}  // namespace psctl
