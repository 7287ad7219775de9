#pragma once

#include <optional>
#include <string>

#include "engine/checkpoint/checkpoint.h"
#include "engine/table/row_converter.h"
#include "engine/table/sharding.h"

namespace psctl {

// Converts a checkpoint's table into a table of another job.
class TableTransfer {
 public:
  // Fails, as kInvalidArgument and naming the setting, if the rows cannot be taken.
  static Result<TableTransfer> Of(const proto::StoredTable& stored, const TableSpec& table);

  // Adds the rows that `partition` owns. `directory` is the checkpoint's.
  Status Load(FileSystem& files, const std::string& directory, Partition partition,
              SparseTable* table) const;

  uint64_t keys() const { return CountKeys(stored_); }

  // How many of a pulled row's leading count columns keep their meaning in the new table.
  size_t shared_counts() const { return shared_counts_; }

  // Returns text such as "1200 keys", followed by any layout upgrade and any new or dropped fields.
  std::string Describe() const;

 private:
  TableTransfer() = default;

  proto::StoredTable stored_;
  std::optional<RowConverter> converter_;  // None if the plugins are the same.
  size_t shared_counts_ = 0;
  bool upgrades_ = false;
};

}  // namespace psctl
