// Sweeps that are spread over much training, in memory and on disk, against a table in memory that
// waits for each. Versions are also held to the difference between two full exports.
#include <deque>
#include <set>

#include "engine/base/packing.h"
#include "engine/base/random.h"
#include "engine/checkpoint/stored_shard.h"
#include "tests/support/jobs.h"
#include "tests/support/memory_file_system.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

enum class Storage { kMemory, kCapped, kDisk };
using PulledRows = std::map<uint64_t, std::vector<float>>;

// A table, with what its sweeps have yielded so far.
class SweptTable {
 public:
  SweptTable(std::unique_ptr<SparseTable> owned, bool by_key)
      : table(std::move(owned)), by_key_(by_key), layers_(kShards) {}

  void Begin(Sweep::Kind kind, bool whole, uint32_t step) {
    while (std::ranges::count(under_way_, kind, &UnderWay::kind) > 0) Advance(0, kShards);
    if (kind == Sweep::Kind::kRewrite) {
      under_way_.push_back(
          {kind, std::make_unique<TableSweep>(table->BeginEndDay(MakeStep(1, step, 0)))});
    } else {
      under_way_.push_back({kind, std::make_unique<TableSweep>(kind == Sweep::Kind::kSave
                                                                   ? table->BeginSave(whole)
                                                                   : table->BeginPublish(whole))});
    }
  }

  // Sweeps up to that many shards, as far as the sweep before has gone.
  void Advance(size_t index, size_t shards) {
    if (index >= under_way_.size()) return;
    UnderWay& sweep = under_way_[index];
    const size_t end =
        std::min(sweep.next + shards, index == 0 ? kShards : under_way_[index - 1].next);
    for (; sweep.next < end; ++sweep.next) {
      SweptShard swept = Must(sweep.driver->Next());
      if (sweep.kind == Sweep::Kind::kSave) {
        Save(sweep.next, std::move(swept), &sweep.saved);
      } else if (sweep.kind == Sweep::Kind::kPublish) {
        Publish(sweep.next, swept);
      }
    }
    if (sweep.next < kShards) return;
    if (sweep.kind == Sweep::Kind::kSave) saves.push_back(sweep.saved);
    if (sweep.kind == Sweep::Kind::kPublish) versions.push_back(served_);
    under_way_.pop_front();
  }

  void Hurry() {
    for (UnderWay& sweep : under_way_) sweep.driver->Hurry();
  }
  void Complete() {
    while (!under_way_.empty()) Advance(0, kShards);
  }

  std::unique_ptr<SparseTable> table;
  std::vector<std::string> saves;    // The whole table, as each checkpoint would restore it.
  std::vector<PulledRows> versions;  // What a prediction server has after each version.
  size_t rows_of_changes = 0;

 private:
  struct UnderWay {
    Sweep::Kind kind;
    std::unique_ptr<TableSweep> driver;
    size_t next = 0;
    std::string saved = {};
  };

  void Save(size_t shard, SweptShard swept, std::string* saved) {
    const uint64_t size = swept.size;
    if (size == 0 && swept.rows.empty() && layers_[shard].empty()) return;
    if (swept.whole) layers_[shard].clear();
    if (!swept.whole) rows_of_changes += swept.rows.size();
    layers_[shard].push_back(std::move(swept));
    std::vector<StoredShard> layers;
    for (SweptShard& layer : layers_[shard]) layers.push_back(StoredShard::Of(layer));
    const StoredShard folded = FoldLayers(std::move(layers));
    EXPECT_EQ(folded.keys.size(), size);
    std::vector<std::string> rows(folded.keys.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      Pack(&rows[i], folded.keys[i], folded.flags[i]);
      rows[i].append(static_cast<char*>(folded.heads[i]), table->layout().head_bytes);
      if (folded.tails[i] == nullptr) continue;
      rows[i].append(static_cast<char*>(folded.tails[i]), table->layout().tail_bytes);
    }
    if (by_key_) std::ranges::sort(rows);
    for (const std::string& row : rows) *saved += row;
    *saved += AsBytes(folded.unpublished_deletions);
  }

  void Publish(size_t shard, SweptShard& swept) {
    if (swept.whole && shard == 0) served_.clear();
    for (const uint64_t key : swept.deleted) EXPECT_EQ(served_.erase(key), 1U);
    std::set<uint64_t> seen;
    for (size_t i = 0; i < swept.rows.size(); ++i) {
      Row& row = swept.rows[i];
      EXPECT_TRUE(seen.insert(row.key).second);
      void* head = row.head();
      void* tail = swept.rows.TailOf(row);
      served_[row.key].resize(table->layout().pull_width());
      ASSERT_OK(
          table->accessor().Pull(MakeRows(1, &row.key, &head, &tail), served_[row.key].data()));
    }
  }

  const bool by_key_;
  std::vector<std::vector<SweptShard>> layers_;
  PulledRows served_;
  std::deque<UnderWay> under_way_;
};

PulledRows FullExport(SparseTable& table) {
  PulledRows rows;
  for (const auto& [key, fields] : AllRows(table)) {
    uint8_t chosen = 0;
    EXPECT_TRUE(
        IsOk(table.VisitKeys({&key, 1}, SparseTable::Access::kRead, [&](const psctl_rows& row) {
          return table.accessor().Select(row, PSCTL_EXPORT_BASE, &chosen);
        })));
    if (chosen != 0) rows[key] = PullOne(table, key);
  }
  return rows;
}

class Sweeps : public ::testing::TestWithParam<Storage> {
 protected:
  Sweeps() {
    for (uint64_t key = 0; universe_.size() < 2400; ++key) {
      if (ShardOf(key) % 113 == 0 || key < 2) universe_.push_back(key);
    }
  }

  std::unique_ptr<SparseTable> NewTable(Storage storage, double delta_threshold) {
    auto accessor = MakeAccessor("ctr", 2,
                                 {{"nonclk_coeff", 1},
                                  {"embedx_threshold", 2},
                                  {"show_click_decay_rate", 0.5},
                                  {"delete_threshold", 0.9},
                                  {"base_threshold", 1.5},
                                  {"delta_threshold", delta_threshold}});
    if (storage == Storage::kDisk) {
      return std::make_unique<SparseTable>(accessor, RowCache::Options{files_, "/", 4 << 20});
    }
    return std::make_unique<SparseTable>(
        accessor, storage == Storage::kCapped ? std::optional(6000 * kShards) : std::nullopt);
  }

  std::vector<uint64_t> SomeKeys(Random& random) {
    std::set<uint64_t> keys;
    for (size_t i = random.Below(400); i > 0; --i) {
      keys.insert(universe_[random.Below(1 + random.Below(universe_.size()))]);
    }
    return {keys.begin(), keys.end()};
  }

  void Train(Random& random, uint32_t step, SparseTable& plain, SparseTable& table) {
    std::vector<uint64_t> keys = SomeKeys(random);
    std::vector<float> expected(keys.size() * 5);
    std::vector<float> pulled(expected.size());
    ASSERT_OK(plain.Pull(keys, expected.data()));
    ASSERT_OK(table.Pull(keys, pulled.data()));
    ASSERT_TRUE(pulled == expected);
    if (random.Below(3) == 0) keys = SomeKeys(random);
    table.Prefetch(SomeKeys(random));
    const std::vector<uint32_t> features(keys.size());
    std::vector<double> inputs;
    std::vector<float> gradients;
    for (size_t i = 0; i < keys.size(); ++i) {
      inputs.insert(inputs.end(), {1, 0});
      for (size_t j = 0; j < 3; ++j) gradients.push_back(random.Uniform() - 0.5F);
    }
    for (SparseTable* each : {&plain, &table}) {
      ASSERT_OK(each->Push({keys, features, inputs, gradients}, MakeStep(1, step, 0), true));
    }
  }

  MemoryFileSystem files_;
  std::vector<uint64_t> universe_;
};

TEST_P(Sweeps, GiveWhatTrainingThatWaitedWouldGive) {
  const bool on_disk = GetParam() == Storage::kDisk;
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const double delta_threshold = seed % 3 == 0 ? 2 : 0;
    SweptTable plain(NewTable(on_disk ? Storage::kMemory : GetParam(), delta_threshold), on_disk);
    SweptTable tested(NewTable(GetParam(), delta_threshold), on_disk);
    bool base_due = true;
    for (uint32_t step = 1; step <= 250; ++step) {
      ASSERT_NO_FATAL_FAILURE(Train(random, step, *plain.table, *tested.table));
      for (size_t i = 0; i < 3; ++i) tested.Advance(i, random.Below(200));
      if (random.Below(30) == 0) tested.Hurry();
      for (const Sweep::Kind kind :
           {Sweep::Kind::kRewrite, Sweep::Kind::kPublish, Sweep::Kind::kSave}) {
        if (random.Below(kind == Sweep::Kind::kRewrite ? 40 : 9) != 0) continue;
        bool whole = random.Below(4) == 0;
        if (kind == Sweep::Kind::kRewrite) base_due = true;
        if (kind == Sweep::Kind::kPublish) whole = std::exchange(base_due, false) || whole;
        tested.Begin(kind, whole, step);
        plain.Begin(kind, whole || kind == Sweep::Kind::kSave, step);
        plain.Complete();
        if (kind != Sweep::Kind::kPublish || delta_threshold > 0) continue;
        ASSERT_TRUE(plain.versions.back() == FullExport(*plain.table)) << step;
      }
    }
    tested.Complete();
    EXPECT_EQ(tested.table->size(), plain.table->size());
    EXPECT_EQ(tested.table->evicted_for_room(), plain.table->evicted_for_room());
    EXPECT_EQ(plain.table->evicted_for_room() > 0, GetParam() == Storage::kCapped);
    EXPECT_GT(tested.rows_of_changes, 1000U);
    EXPECT_GT(plain.versions.size(), 10U);
    EXPECT_TRUE(tested.versions == plain.versions);
    EXPECT_TRUE(tested.saves == plain.saves);
  }
}

TEST_P(Sweeps, YieldOnlyTheRowsThatChanged) {
  const std::unique_ptr<SparseTable> table = NewTable(GetParam(), 0);
  const auto count_rows = [](TableSweep sweep) {
    size_t rows = 0;
    for (size_t shard = 0; shard < kShards; ++shard) rows += Must(sweep.Next()).rows.size();
    return rows;
  };
  for (size_t i = 0; i < 600; ++i) PushOne(*table, universe_[i], 2, 0);
  EXPECT_EQ(count_rows(table->BeginPublish(true)), 600U);
  EXPECT_EQ(count_rows(table->BeginSave(false)), 600U);
  for (size_t i = 0; i < 600; ++i) PullOne(*table, universe_[i]);
  for (size_t i = 595; i < 602; ++i) PushOne(*table, universe_[i], 2, 0);
  EXPECT_EQ(count_rows(table->BeginPublish(false)), 7U);
  EXPECT_EQ(count_rows(table->BeginSave(false)), 7U);
  EXPECT_EQ(count_rows(table->BeginPublish(false)), 0U);
  EXPECT_EQ(count_rows(table->BeginSave(false)), 0U);
}

INSTANTIATE_TEST_SUITE_P(Tables, Sweeps,
                         ::testing::Values(Storage::kMemory, Storage::kCapped, Storage::kDisk));

// With rows of 16 KiB, the copies of a few thousand are more than a table on disk holds in memory.
TEST(TableOnDisk, ASaveThatFallsFarBehindStillHasItsInstant) {
  TempDir dir;
  SparseTable table(MakeAccessor("ctr", 4096, {{"embedx_threshold", 0}}, "sgd"),
                    RowCache::Options{Disk(), dir.path(), 1 << 20});
  constexpr uint64_t kKeys = 3000;
  for (uint64_t key = 0; key < kKeys; ++key) PushOne(table, key, 1, 0);
  TableSweep sweep = table.BeginSave(true);
  for (uint64_t key = 0; key < kKeys; ++key) PushOne(table, key, 1, 0);
  size_t rows = 0;
  for (size_t shard = 0; shard < kShards; ++shard) {
    SweptShard swept = Must(sweep.Next());
    for (size_t i = 0; i < swept.rows.size(); ++i, ++rows) {
      ASSERT_EQ(ReadField(*table.layout().Find("show"), swept.rows[i].head(), 0), FieldValue(1.0));
    }
  }
  EXPECT_EQ(rows, kKeys);
  EXPECT_EQ(PullOne(table, 7)[0], 2);
}

TEST(TableOnDisk, AFullDiskFailsTheTableByName) {
  MemoryFileSystem files;
  SparseTable table(MakeAccessor("ctr", 2), RowCache::Options{files, "/scratch", 1 << 20});
  files.FillAfter(10);
  const uint32_t feature = 0;
  const std::vector<double> inputs = {1, 0};
  const std::vector<float> gradient(3);
  Status status;
  for (uint64_t key = 0; status.ok() && key < 100'000; ++key) {
    status = table.Push({{&key, 1}, {&feature, 1}, inputs, gradient}, MakeStep(1, 1, 0), true);
  }
  EXPECT_EQ(status.message(),
            "the cache_directory of a table on disk: /scratch: No space left on device");
  EXPECT_EQ(table.BeginSave(true).Complete().message(), status.message());
}

}  // namespace
}  // namespace psctl::test
