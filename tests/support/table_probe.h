#pragma once

#include <map>
#include <string>

#include "engine/checkpoint/run_directory.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/checkpoint/table_file.h"
#include "engine/table/sparse_table.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace psctl::test {

// A row by the names of its fields. Those of a tail that it lacks are absent.
using RowValues = std::map<std::string, std::vector<double>>;
using TableValues = std::map<uint64_t, RowValues>;

inline Status AddRows(const RowLayout& layout, const psctl_rows& rows, TableValues* all) {
  for (size_t i = 0; i < rows.count; ++i) {
    EXPECT_FALSE(all->contains(rows.keys[i]));
    for (const RowField& field : layout.fields) {
      const void* part = field.in_tail() ? rows.tails[i] : rows.heads[i];
      for (size_t j = 0; part != nullptr && j < field.count; ++j) {
        (*all)[rows.keys[i]][field.name].push_back(
            std::visit([](auto x) { return static_cast<double>(x); }, ReadField(field, part, j)));
      }
    }
  }
  return {};
}

inline TableValues AllRows(SparseTable& table) {
  TableValues all;
  for (size_t shard = 0; shard < kShards; ++shard) {
    EXPECT_TRUE(
        IsOk(table.VisitShard(shard, SparseTable::Access::kRead, [&](const psctl_rows& rows) {
          return AddRows(table.layout(), rows, &all);
        })));
  }
  return all;
}

// Of a table in a run's newest checkpoint.
inline TableValues SavedRows(const std::string& run, int table = 0) {
  TableValues all;
  EXPECT_TRUE(IsOk(WithCheckpoint(Disk(), run, Pick::kNewest, [&](const Checkpoint& checkpoint) {
    const proto::StoredTable& stored = checkpoint.manifest.tables(table);
    return Must(TableReader::Open(Disk(), checkpoint.directory, stored))
        .ReadShare({}, [&](size_t /*number*/, StoredShard& shard) {
          return AddRows(StoredLayout(stored), shard.rows(), &all);
        });
  })));
  return all;
}

inline std::vector<float> PullOne(SparseTable& table, uint64_t key) {
  std::vector<float> row(table.layout().pull_width(), NAN);
  EXPECT_TRUE(IsOk(table.Pull({&key, 1}, row.data())));
  return row;
}

// Pushes from feature 2. The gradient is zero unless given.
inline void PushOne(SparseTable& table, uint64_t key, double show, double click,
                    std::vector<float> gradient = {}, bool add_counts = true, uint64_t seed = 1) {
  const uint32_t feature = 2;
  const std::vector<double> inputs = {show, click};
  gradient.resize(table.layout().weight_width());
  ASSERT_OK(
      table.Push({{&key, 1}, {&feature, 1}, inputs, gradient}, MakeStep(seed, 1, 0), add_counts));
}

}  // namespace psctl::test
