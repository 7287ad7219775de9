#include "engine/saved_model/version_part.h"

#include "engine/saved_model/selection.h"

namespace psctl {

Result<proto::StoredFile> WriteVersionPart(FileSystem& files, const std::string& path,
                                           SparseTable& table, Partition partition,
                                           ChainReader* parent) {
  PSCTL_ASSIGN(ModelTableWriter writer, ModelTableWriter::Create(files, path));
  Selection selection(table.accessor(), {.for_delta = parent != nullptr, .publishes = true});
  ShardRows now;
  ShardRows before;
  ShardRows changes;
  std::vector<uint8_t> wanted;
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_TRY(table.ReadShard(shard, [&](const psctl_rows& rows) { return selection.Add(rows); }));
    selection.Take(&now, &wanted);
    // In a replicated table, the accessor has also been told of the shards that other ranks write,
    // so all replicas stay equal.
    if (!partition.OwnsShard(shard)) continue;
    if (parent != nullptr) {
      PSCTL_TRY(parent->ReadShard(shard, &before));
      DiffShards(before, now, wanted, &changes);
    }
    PSCTL_TRY(writer.Add(shard, parent != nullptr ? changes : now));
  }
  if (parent != nullptr) PSCTL_TRY(parent->Finish());
  return writer.Finish();
}

}  // namespace psctl
