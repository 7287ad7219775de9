// A sparse table in a checkpoint. It is a stack of layers, each with a file from every server. The
// oldest has all rows, and each later one has what changed. A checkpoint writes only its newest
// layer, and shares the others with earlier checkpoints.
#pragma once

#include <string>
#include <vector>

#include "engine/checkpoint/table_part.h"
#include "engine/table/sparse_table.h"

namespace psctl {

using StoredParts = google::protobuf::RepeatedPtrField<proto::StoredFile>;

// Layers count from 0, the oldest. REQUIRES: layer < CountLayers(table)
inline int CountLayers(const proto::StoredTable& table) { return table.earlier_size() + 1; }
const StoredParts& LayerParts(const proto::StoredTable& table, int layer);
std::string LayerFileName(const proto::StoredTable& table, int layer, size_t server);

// Writes a whole table as one layer's only part, and returns when that is done. Fails with
// kDiverged if a value is not finite.
Result<proto::StoredFile> SaveTable(FileSystem& files, const std::string& path, SparseTable& table);

// Reads a stored table shard by shard, regardless of how many servers saved it. It needs no plugin,
// and opens a file only when it needs a shard of it.
class TableReader {
 public:
  // Reads the layers from `first_layer` on. `files` must outlive the reader.
  TableReader(FileSystem& files, std::string directory, proto::StoredTable stored,
              int first_layer = 0);

  // Opens all files at once, so that it does no harm if a trainer then removes them.
  static Result<TableReader> Open(FileSystem& files, const std::string& directory,
                                  const proto::StoredTable& stored);

  // Returns a shard with its layers folded into one. REQUIRES: shards are read in ascending order.
  Result<StoredShard> ReadShard(size_t shard);
  // The same, for a caller that wants only the rows. It calls `visit` once.
  Status ReadShard(size_t shard, const std::function<Status(const psctl_rows&)>& visit);

  // Calls `visit` on every shard that `partition` owns, one at a time and in order, and then calls
  // Finish. Meanwhile the next shard is being read. `visit` may run on another thread.
  using Visitor = std::function<Status(size_t number, StoredShard& shard)>;
  Status ReadShare(Partition partition, const Visitor& visit);

  // Like ReadShare, on up to `threads` threads. `work` is called for several shards at once, and
  // then `finish` for one at a time and in order. Either may be null. No two shards that are under
  // way have the same `thread`.
  using ThreadVisitor = std::function<Status(size_t thread, size_t number, StoredShard& shard)>;
  Status ReadShareOnThreads(Partition partition, size_t threads, const ThreadVisitor& work,
                            const ThreadVisitor& finish);

  // Checks the files that were opened against the manifest, without reading the rows that were not
  // asked for.
  Status Finish();

 private:
  Result<RecordReader*> Part(int layer, size_t server);
  // The two halves of ReadShard. The layers are newest first. Unpack is thread-safe.
  Result<std::vector<FetchedLayer>> Fetch(size_t shard, StoredShard::Buffers* spare);
  Result<StoredShard> Unpack(size_t shard, std::vector<FetchedLayer> fetched) const;
  size_t CountUsefulThreads() const;

  FileSystem* files_;
  std::string directory_;
  proto::StoredTable stored_;
  int first_layer_;
  RowLayout layout_;
  std::vector<std::optional<RecordReader>> parts_;  // By layer, and then by server.
};

// Adds stored rows to a table, upgrading them if their layout is older.
// REQUIRES: CheckTable has accepted the stored table.
Status RestoreRows(const proto::StoredTable& stored, const psctl_rows& rows, SparseTable* table);

// Restores the shards that `partition` owns, on the usable cores. REQUIRES: the table is empty.
Status LoadTable(FileSystem& files, const std::string& directory, const proto::StoredTable& stored,
                 Partition partition, SparseTable* table);

}  // namespace psctl
