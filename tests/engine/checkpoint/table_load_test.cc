// Tables that are large enough to be loaded on several threads.
#include <numeric>

#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

class LargeTableLoad : public ::testing::Test {
 protected:
  static constexpr size_t kKeys = 30'000;

  // Every other row has a vector.
  void SetUp() override {
    std::iota(keys_.begin(), keys_.end(), 0);
    const std::vector<float> gradient(table_.layout().weight_width(), 0.5F);
    for (const uint64_t key : keys_) PushOne(table_, key, key % 2 == 0 ? 1 : 100, 1, gradient);
    *stored_.add_parts() = Must(SaveTable(files_, path_, table_));
    ASSERT_GT(stored_.parts(0).bytes(), 8 << 20);
  }

  std::vector<float> PullAll(SparseTable& table) {
    std::vector<float> rows(kKeys * table.layout().pull_width());
    EXPECT_TRUE(IsOk(table.Pull(keys_, rows.data())));
    return rows;
  }

  const Job job_ = Must(ParseJob(R"(data.label = "y"
    features = [{ columns = "id", kind = "sparse" }]
    tables.ids = { dim = 160, accessor = { plugin = "ctr", embedx_threshold = 5.0 } }
    phases = [{}])"));
  const std::shared_ptr<const Accessor> accessor_ = job_.tables[0].accessor;
  const std::string path_ = "/" + TableFileName("ids", 0);
  std::vector<uint64_t> keys_ = std::vector<uint64_t>(kKeys);
  SparseTable table_{accessor_};
  MemoryFileSystem files_;
  proto::StoredTable stored_ = StoreTable(job_.tables[0]);
};

TEST_F(LargeTableLoad, GivesTheSameRowsInTheSameOrder) {
  SparseTable loaded(accessor_);
  ASSERT_OK(LoadTable(files_, "/", stored_, {}, &loaded));
  EXPECT_EQ(SealOf(Must(SaveTable(files_, "/again", loaded))), SealOf(stored_.parts(0)));
  // It goes on as the first table does, and knows which rows no version has.
  for (SparseTable* table : {&table_, &loaded}) {
    for (uint64_t key = kKeys - 100; key < kKeys + 100; ++key) PushOne(*table, key, 100, 1);
  }
  EXPECT_TRUE(PullAll(loaded) == PullAll(table_));
  TableSweep delta = loaded.BeginPublish(false);
  size_t unpublished = 0;
  for (size_t shard = 0; shard < kShards; ++shard) unpublished += Must(delta.Next()).rows.size();
  EXPECT_EQ(unpublished, kKeys + 100);
}

TEST_F(LargeTableLoad, EvictsAsOneThreadWouldUnderALowerLimit) {
  // About half of the shards are over their share.
  const uint64_t limit = stored_.parts(0).bytes() * 11 / 10;
  SparseTable loaded(accessor_, limit);
  ASSERT_OK(LoadTable(files_, "/", stored_, {}, &loaded));
  SparseTable plain(accessor_, limit);
  ASSERT_OK(TableReader(files_, "/", stored_).ReadShare({}, [&](size_t number, StoredShard& shard) {
    return plain.LoadShard(number, shard.rows(), shard.flags, {});
  }));
  EXPECT_GT(loaded.evicted_for_room(), 0);
  EXPECT_EQ(loaded.size() + loaded.evicted_for_room(), kKeys);
  EXPECT_TRUE(PullAll(loaded) == PullAll(plain));
}

TEST_F(LargeTableLoad, NamesTheFirstDamage) {
  std::string bytes = Read(path_, files_);
  const auto load = [&] {
    Write(path_, bytes, files_);
    SparseTable loaded(accessor_);
    return LoadTable(files_, "/", stored_, {}, &loaded).message();
  };
  bytes[bytes.size() / 2] ^= 1;
  const std::string first = load();
  EXPECT_THAT(first, HasSubstr("wrong checksum"));
  bytes[bytes.size() / 2 + 20'000] ^= 1;
  EXPECT_EQ(load(), first);
}

}  // namespace
}  // namespace psctl::test
