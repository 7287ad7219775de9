#include "engine/checkpoint/table_file.h"

#include <algorithm>
#include <future>

#include "engine/base/path.h"
#include "engine/checkpoint/stored_plugins.h"

namespace psctl {
namespace {

bool HasCurrentLayout(const proto::StoredTable& stored, const SparseTable& table) {
  return stored.accessor().layout_version() == table.accessor().choice().plugin->layout_version();
}

}  // namespace

const StoredParts& LayerParts(const proto::StoredTable& table, int layer) {
  return layer < table.earlier_size() ? table.earlier(layer).parts() : table.parts();
}

std::string LayerFileName(const proto::StoredTable& table, int layer, size_t server) {
  const std::string name = TableFileName(table.name(), server);
  return layer < table.earlier_size() ? fmt::format("{}.{}", name, layer) : name;
}

Result<proto::StoredFile> SaveTable(FileSystem& files, const std::string& path,
                                    SparseTable& table) {
  PSCTL_ASSIGN(TablePartWriter writer, TablePartWriter::Create(files, path, table.layout(), false));
  TableSweep sweep = table.BeginSave(true);
  for (size_t shard = 0; shard < kShards; ++shard) {
    PSCTL_ASSIGN(SweptShard swept, sweep.Next());
    PSCTL_TRY(writer.Add(shard, StoredShard::Of(swept), swept.size));
  }
  return writer.Finish();
}

TableReader::TableReader(FileSystem& files, std::string directory, proto::StoredTable stored,
                         int first_layer)
    : files_(&files),
      directory_(std::move(directory)),
      stored_(std::move(stored)),
      first_layer_(first_layer),
      layout_(StoredLayout(stored_)),
      parts_(CountLayers(stored_) * stored_.parts_size()) {}

Result<TableReader> TableReader::Open(FileSystem& files, const std::string& directory,
                                      const proto::StoredTable& stored) {
  TableReader reader(files, directory, stored);
  for (int layer = 0; layer < CountLayers(stored); ++layer) {
    for (int server = 0; server < stored.parts_size(); ++server) {
      PSCTL_TRY(reader.Part(layer, server).status());
    }
  }
  return reader;
}

Result<RecordReader*> TableReader::Part(int layer, size_t server) {
  std::optional<RecordReader>& part = parts_[layer * stored_.parts_size() + server];
  if (!part) {
    const std::string path = JoinPath(directory_, LayerFileName(stored_, layer, server));
    const FileDigest seal = SealOf(LayerParts(stored_, layer)[static_cast<int>(server)]);
    PSCTL_ASSIGN(part, RecordReader::Open(*files_, path, kTableFile, seal));
  }
  return &*part;
}

Result<StoredShard> TableReader::ReadShard(size_t shard) {
  std::vector<StoredShard> layers;
  for (int layer = CountLayers(stored_) - 1; layer >= first_layer_; --layer) {
    PSCTL_ASSIGN(RecordReader * part,
                 Part(layer, Partition::OwnerOfShard(shard, stored_.parts_size())));
    PSCTL_ASSIGN(layers.emplace_back(), ReadStoredShard(*part, layout_, shard, &spare_buffers_));
    if (layer == 0) layers.back().whole = true;
    if (layers.back().whole) break;
  }
  std::ranges::reverse(layers);
  return FoldLayers(std::move(layers));
}

Status TableReader::ReadShard(size_t shard, const std::function<Status(const psctl_rows&)>& visit) {
  PSCTL_ASSIGN(const StoredShard stored, ReadShard(shard));
  return stored.keys.empty() ? Status() : visit(stored.rows());
}

Status TableReader::ReadShare(Partition partition, const Visitor& visit) {
  constexpr size_t kBytesAhead = 8 << 20;
  using Shards = std::vector<std::pair<size_t, StoredShard>>;
  size_t next_shard = partition.index;
  const auto read_some = [&]() -> Result<Shards> {
    Shards shards;
    for (size_t bytes = 0; next_shard < kShards && bytes < kBytesAhead;
         next_shard += partition.count) {
      PSCTL_ASSIGN(StoredShard stored, ReadShard(next_shard));
      for (const auto& record : stored.records) bytes += AsBytes(record).size();
      shards.emplace_back(next_shard, std::move(stored));
    }
    return shards;
  };
  PSCTL_ASSIGN(Shards shards, read_some());
  while (!shards.empty()) {
    // On an early return, the future's destructor waits for the read.
    auto next = std::async(std::launch::async, read_some);
    for (auto& [number, stored] : shards) PSCTL_TRY(visit(number, stored));
    PSCTL_ASSIGN(Shards later, next.get());
    spare_buffers_.clear();
    for (auto& [number, stored] : std::exchange(shards, std::move(later))) {
      std::ranges::move(stored.records, std::back_inserter(spare_buffers_));
    }
  }
  return Finish();
}

Status TableReader::Finish() {
  for (std::optional<RecordReader>& part : parts_) {
    while (part && !part->done()) PSCTL_TRY(part->Skip());
  }
  return {};
}

Status RestoreRows(const proto::StoredTable& stored, const psctl_rows& rows, SparseTable* table) {
  if (HasCurrentLayout(stored, *table)) return table->Restore(rows);
  return table->Upgrade({rows.keys, rows.count},
                        {sizeof(psctl_old_rows), stored.accessor().layout_version(),
                         stored.head_bytes(), stored.tail_bytes(), rows.heads, rows.tails});
}

Status LoadTable(FileSystem& files, const std::string& directory, const proto::StoredTable& stored,
                 Partition partition, SparseTable* table) {
  return TableReader(files, directory, stored)
      .ReadShare(partition, [&](size_t number, StoredShard& shard) {
        if (!HasCurrentLayout(stored, *table)) return RestoreRows(stored, shard.rows(), table);
        return table->LoadShard(number, shard.rows(), shard.flags,
                                std::move(shard.unpublished_deletions));
      });
}

}  // namespace psctl
