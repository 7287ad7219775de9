// A sparse table in a checkpoint: a file from each server, with records of whole rows, each tagged
// with its shard.
#pragma once

#include <string>
#include <vector>

#include "engine/checkpoint/stored_files.h"
#include "engine/table/sharding.h"
#include "engine/table/sparse_table.h"

namespace psctl {

inline constexpr FileType kTableFile = {"PSCTLROW", 1, "checkpoint table"};

// Writes the shards that `partition` owns. Fails with kDiverged if a value is not finite.
Result<proto::StoredFile> SaveTable(FileSystem& files, const std::string& path, SparseTable& table,
                                    Partition partition = {});

// Reads a stored table shard by shard, regardless of how many servers saved it. It needs no plugin.
class TableReader {
 public:
  static Result<TableReader> Open(FileSystem& files, const std::string& directory,
                                  const proto::StoredTable& stored);

  // Calls `visit` on each block of a shard's rows. REQUIRES: shards are read in ascending order.
  Status ReadShard(size_t shard, const std::function<Status(const psctl_rows&)>& visit);

  // Calls `visit` on the rows of every shard that `partition` owns, and then calls Finish. `visit`
  // runs on the caller's thread, while another thread reads ahead.
  Status ReadShare(Partition partition, const std::function<Status(const psctl_rows&)>& visit);

  // Checks the files against the manifest, without reading the rows that were not asked for.
  Status Finish();

 private:
  struct Block {
    psctl_rows rows = {};  // Points into the vectors below.
    std::vector<uint64_t> record;
    std::vector<void*> heads;
    std::vector<void*> tails;
  };

  TableReader() = default;

  // Reads the shard's next block. Returns false if it has no more.
  Result<bool> ReadBlock(size_t shard, Block* block);

  RowLayout layout_;
  std::vector<RecordReader> parts_;
  Block block_;
};

// Adds a block of stored rows to a table, upgrading them if their layout is older.
// REQUIRES: CheckTable has accepted the stored table.
Status RestoreRows(const proto::StoredTable& stored, const psctl_rows& rows, SparseTable* table);

// Restores the shards that `partition` owns.
Status LoadTable(FileSystem& files, const std::string& directory, const proto::StoredTable& stored,
                 Partition partition, SparseTable* table);

}  // namespace psctl
