#include "engine/checkpoint/table_file.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/base/ordered_tasks.h"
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

Result<std::vector<FetchedLayer>> TableReader::Fetch(size_t shard, StoredShard::Buffers* spare) {
  std::vector<FetchedLayer> layers;
  for (int layer = CountLayers(stored_) - 1; layer >= first_layer_; --layer) {
    PSCTL_ASSIGN(RecordReader * part,
                 Part(layer, Partition::OwnerOfShard(shard, stored_.parts_size())));
    PSCTL_ASSIGN(layers.emplace_back(), FetchLayer(*part, shard, spare));
    if (layer == 0) layers.back().whole = true;
    if (layers.back().whole) break;
  }
  return layers;
}

Result<StoredShard> TableReader::Unpack(size_t shard, std::vector<FetchedLayer> fetched) const {
  std::vector<StoredShard> layers;
  for (FetchedLayer& layer : fetched) {
    PSCTL_ASSIGN(layers.emplace_back(), UnpackLayer(std::move(layer), layout_, shard));
  }
  std::ranges::reverse(layers);
  return FoldLayers(std::move(layers));
}

Result<StoredShard> TableReader::ReadShard(size_t shard) {
  StoredShard::Buffers none;
  PSCTL_ASSIGN(std::vector<FetchedLayer> fetched, Fetch(shard, &none));
  return Unpack(shard, std::move(fetched));
}

Status TableReader::ReadShard(size_t shard, const std::function<Status(const psctl_rows&)>& visit) {
  PSCTL_ASSIGN(const StoredShard stored, ReadShard(shard));
  return stored.keys.empty() ? Status() : visit(stored.rows());
}

Status TableReader::ReadShare(Partition partition, const Visitor& visit) {
  return ReadShareOnThreads(
      partition, 2, nullptr,
      [&](size_t /*thread*/, size_t number, StoredShard& shard) { return visit(number, shard); });
}

// Tiny shards take less time than handing them to a thread. Each thread holds a shard in memory, so
// huge shards get only the two threads that keep the disk busy.
size_t TableReader::CountUsefulThreads() const {
  constexpr uint64_t kLeastBytesPerThread = 4 << 20;
  constexpr uint64_t kMostBytesHeld = 64 << 20;
  uint64_t bytes = 0;
  for (int layer = first_layer_; layer < CountLayers(stored_); ++layer) {
    bytes += SumOf(LayerParts(stored_, layer)).bytes();
  }
  return std::min(1 + bytes / kLeastBytesPerThread,
                  std::max<uint64_t>(2, kMostBytesHeld / (bytes / kShards + 1)));
}

Status TableReader::ReadShareOnThreads(Partition partition, size_t threads,
                                       const ThreadVisitor& work, const ThreadVisitor& finish) {
  struct Held {
    size_t number = 0;
    std::vector<FetchedLayer> fetched;
    StoredShard shard;
  };
  if (partition.index >= kShards) return Finish();
  // Without `finish`, a thread is done with its shard after `work`, and need wait for no other.
  OrderedTasks tasks = {std::min(threads, CountUsefulThreads()), finish ? 1 : kShards};
  std::vector<Held> held(tasks.threads);
  size_t next_shard = partition.index;
  tasks.begin = [&](OrderedTasks::Task task) -> Result<bool> {
    Held& own = held[task.thread];
    own.number = std::exchange(next_shard, next_shard + partition.count);
    std::ranges::reverse(own.shard.records);  // So that each buffer gets a record of its size.
    PSCTL_ASSIGN(own.fetched, Fetch(own.number, &own.shard.records));
    return next_shard < kShards;
  };
  tasks.work = [&](OrderedTasks::Task task) -> Status {
    Held& own = held[task.thread];
    own.shard = {};
    PSCTL_ASSIGN(own.shard, Unpack(own.number, std::move(own.fetched)));
    return work ? work(task.thread, own.number, own.shard) : Status();
  };
  tasks.finish = [&](OrderedTasks::Task task) {
    return finish ? finish(task.thread, held[task.thread].number, held[task.thread].shard)
                  : Status();
  };
  PSCTL_TRY(tasks.Run());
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
  TableReader reader(files, directory, stored);
  if (!HasCurrentLayout(stored, *table)) {
    return reader.ReadShare(partition, [&](size_t /*number*/, StoredShard& shard) {
      return RestoreRows(stored, shard.rows(), table);
    });
  }
  const auto load = [table](size_t /*thread*/, size_t number, StoredShard& shard) {
    return table->LoadShard(number, shard.rows(), shard.flags,
                            std::move(shard.unpublished_deletions));
  };
  // One thread at a time reads, which keeps only about this many busy. It often waits for the disk,
  // so it does not count as using a core.
  constexpr size_t kMostCores = 8;
  const size_t threads = std::min(CountUsableCores(), kMostCores) + 1;
  return reader.ReadShareOnThreads(partition, threads, load, nullptr);
}

}  // namespace psctl
