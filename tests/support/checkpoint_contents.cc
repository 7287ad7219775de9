#include "tests/support/checkpoint_contents.h"

#include <algorithm>

#include "engine/base/packing.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/table_file.h"
#include "tests/support/expect.h"

namespace psctl::test {

Tree CheckpointContents(const std::string& directory, FileSystem& files, bool by_key) {
  Tree contents = ReadTree(directory, files);
  std::erase_if(contents, [](const auto& file) { return !file.first.starts_with("net-"); });
  const Checkpoint checkpoint = Must(Checkpoint::Open(files, directory));
  for (const proto::StoredTable& table : checkpoint.manifest.tables()) {
    uint64_t keys = 0;
    const auto add = [&](size_t /*number*/, StoredShard& shard) {
      std::vector<std::string> rows(shard.keys.size());
      for (size_t i = 0; i < rows.size(); ++i) {
        Pack(&rows[i], shard.keys[i], shard.flags[i]);
        rows[i].append(static_cast<const char*>(shard.heads[i]), table.head_bytes());
        if (shard.tails[i] == nullptr) continue;
        rows[i].append(static_cast<const char*>(shard.tails[i]), table.tail_bytes());
      }
      if (by_key) std::ranges::sort(rows);
      std::string& bytes = contents["table-" + table.name()];
      for (const std::string& row : rows) bytes += row;
      bytes += AsBytes(shard.unpublished_deletions);
      keys += rows.size();
      return Status();
    };
    EXPECT_TRUE(IsOk(TableReader(files, directory, table).ReadShare({}, add)));
    EXPECT_EQ(keys, CountKeys(table));
  }
  return contents;
}

}  // namespace psctl::test
