#include <set>

#include "engine/base/random.h"
#include "engine/table/dense_table.h"
#include "tests/support/jobs.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

TEST(Sharding, IsFixedAndSpreadsRegularKeys) {
  EXPECT_EQ(ShardOf(0), 904U);
  EXPECT_EQ(ShardOf(1), 580U);
  EXPECT_EQ(ShardOf(UINT64_MAX), 915U);
  std::vector<int> keys_of_server(6);
  for (uint64_t i = 0; i < 60'000; ++i) {
    ++keys_of_server[Partition::OwnerOfShard(ShardOf(i << 10), 6)];
  }
  for (const int keys : keys_of_server) EXPECT_NEAR(keys, 10'000, 500);
}

TEST(SparseTable, ACapEvictsTheLowestScoresOfAShard) {
  // A row is 24 bytes of key and index, a head of 32, and a tail of 12 once it has two shows.
  constexpr size_t kShardBytes = 4096;
  SparseTable table(MakeAccessor("ctr", 2, {{"nonclk_coeff", 1}, {"embedx_threshold", 2}}),
                    kShardBytes * kShards);
  std::vector<uint64_t> keys;
  for (uint64_t key = 1; keys.size() < 300; ++key) {
    if (ShardOf(key) == 7) keys.push_back(key);
  }
  Random random(1);
  std::vector<std::pair<uint64_t, double>> model;  // Keys and shows, oldest first.
  const auto bytes = [&model] {
    size_t sum = 0;
    for (const auto& [key, shows] : model) sum += 56 + (shows >= 2 ? 12 : 0);
    return sum;
  };
  uint64_t evicted = 0;
  for (int push = 0; push < 3000; ++push) {
    const uint64_t key = keys[random.Below(1 + random.Below(300))];
    PushOne(table, key, 1, 0);
    auto row =
        std::find_if(model.begin(), model.end(), [key](auto each) { return each.first == key; });
    ++(row != model.end() ? *row : model.emplace_back(key, 0)).second;
    for (const bool full = bytes() > kShardBytes; full && bytes() > kShardBytes / 16 * 15;
         ++evicted) {
      model.erase(std::min_element(model.begin(), model.end(),
                                   [](auto a, auto b) { return a.second < b.second; }));
    }
    ASSERT_EQ(table.size(), model.size());
    for (const auto& [kept, shows] : model) ASSERT_EQ(PullOne(table, kept)[0], shows);
  }
  EXPECT_GT(evicted, 1000U);
  EXPECT_EQ(table.evicted_for_room(), evicted);
}

// The real table beside a map, under random pushes, pulls and evictions. All keys fall in two
// shards, so that their indexes grow many times.
TEST(SparseTable, AgreesWithAMap) {
  struct Plain {
    double show = 0;
    std::vector<float> weights = {0, 0, 0};
    bool has_vector = false;
  };
  std::vector<uint64_t> universe = {0, UINT64_MAX, UINT64_MAX - 1, uint64_t{1} << 63};
  for (uint64_t key = 1; universe.size() < 6000; ++key) {
    if (ShardOf(key) < 2) universe.push_back(key);
  }
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    SparseTable table(MakeAccessor("ctr", 2,
                                   {{"initial_range", 0},
                                    {"nonclk_coeff", 1},
                                    {"embedx_threshold", 2},
                                    {"show_click_decay_rate", 0.5},
                                    {"delete_threshold", 1}},
                                   "sgd"));
    std::map<uint64_t, Plain> model;
    for (uint32_t round = 0; round < 60; ++round) {
      std::set<uint64_t> distinct;
      for (size_t i = random.Below(1500); i > 0; --i) distinct.insert(universe[random.Below(6000)]);
      const std::vector<uint64_t> keys(distinct.begin(), distinct.end());
      std::vector<float> pulled(keys.size() * 5);
      ASSERT_OK(table.Pull(keys, pulled.data()));
      std::vector<double> inputs;
      std::vector<float> gradients;
      for (size_t i = 0; i < keys.size(); ++i) {
        Plain& row = model[keys[i]];
        ExpectClose(std::span(&pulled[i * 5], 5),
                    {row.show, 0, row.weights[0], row.weights[1], row.weights[2]}, 1e-5, 1e-6);
        inputs.insert(inputs.end(), {1, 0});
        for (size_t j = 0; j < 3; ++j) {
          gradients.push_back(random.Uniform() - 0.5F);
          if (j == 0 || row.has_vector) row.weights[j] -= 0.05F * gradients.back();
        }
        row.has_vector |= ++row.show >= 2;
      }
      const std::vector<uint32_t> features(keys.size());
      ASSERT_OK(table.Push({keys, features, inputs, gradients}, MakeStep(1, round + 1, 0), true));
      if (random.Below(10) == 0) {
        ASSERT_OK(table.BeginEndDay(MakeStep(1, round + 1, 0)).Complete());
        for (auto& [key, row] : model) row.show /= 2;
        std::erase_if(model, [](const auto& entry) { return entry.second.show < 1; });
      }
      ASSERT_EQ(table.size(), model.size());
    }
    EXPECT_EQ(AllRows(table).size(), model.size());
  }
}

TEST(SparsePush, MergesByKeyAsTheAccessorAsks) {
  RowLayout layout;
  layout.inputs = {{"a", PSCTL_MERGE_SUM}, {"b", PSCTL_MERGE_MIN}, {"c", PSCTL_MERGE_MAX}};
  const std::vector<uint64_t> keys = {5, 6, 6, 7};
  const std::vector<uint32_t> features = {0, 1, 2, 3};
  const std::vector<double> inputs = {1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4};
  const std::vector<float> gradients = {10, 20, 30, 40};
  const auto half = [&](size_t i) {
    return PushView{
        {&keys[2 * i], 2}, {&features[2 * i], 2}, {&inputs[6 * i], 6}, {&gradients[2 * i], 2}};
  };
  SparsePush merged;
  merged.Merge(layout, std::vector{half(0), half(1)});
  ExpectClose(merged.view().keys, {5, 6, 7});
  ExpectClose(merged.view().features, {0, 1, 3});
  ExpectClose(merged.view().inputs, {1, 1, 1, 5, 2, 3, 4, 4, 4});
  ExpectClose(merged.view().gradients, {10, 50, 40});
}

TEST(DenseTable, GivesTheSameWeightsOnAnyNumberOfServers) {
  constexpr size_t kWeights = 3 * kBlockWeights + 17;
  Random random(1);
  std::vector<float> sums(kWeights);
  for (float& sum : sums) sum = random.Uniform() - 0.5F;
  const auto train = [&](size_t servers) {
    std::vector<float> all;
    for (size_t index = 0; index < servers; ++index) {
      DenseTable share(MakeOptimizer("shared_adam"), kWeights, {}, {index, servers});
      EXPECT_EQ(share.begin(), all.size());
      const auto own = std::span(sums).subspan(share.begin(), share.end() - share.begin());
      for (uint64_t step = 1; step <= 3; ++step) {
        EXPECT_TRUE(IsOk(share.Update(share.begin(), own, 4, MakeStep(1, step, 0))));
      }
      for (const float weight : share.Weights(share.begin(), own.size())) all.push_back(weight);
    }
    return all;
  };
  const std::vector<float> alone = train(1);
  ASSERT_EQ(alone.size(), kWeights);
  EXPECT_NE(alone.back(), 0);
  for (const size_t servers : {2, 3, 7}) EXPECT_EQ(train(servers), alone);
}

}  // namespace
}  // namespace psctl::test
