#include "engine/metrics/grouped.h"

#include <algorithm>

#include "engine/base/random.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

// With one positive, its rank is the number of others that score at least as much.
TEST(GroupRanking, ATieCountsAgainstThePositive) {
  for (const size_t top_k : {1, 3, 10, 100}) {
    Random random(top_k);
    GroupedExamples examples;
    double hits = 0;
    double gains = 0;
    for (uint64_t user = 0; user < 200; ++user) {
      const auto own = static_cast<double>(random.Below(8));
      examples.Add({user, own, 1, 1});
      size_t rank = 0;
      for (uint64_t others = 1 + random.Below(30); others > 0; --others) {
        const auto score = static_cast<double>(random.Below(8));
        examples.Add({user, score, 0, 1});
        rank += score >= own ? 1 : 0;
      }
      if (rank >= top_k) continue;
      ++hits;
      gains += 1 / std::log2(rank + 2);
    }
    const GroupRanking ranking = examples.ComputeRanking(top_k);
    EXPECT_EQ(ranking.groups, 200U);
    EXPECT_NEAR(ranking.hit_rate.value_or(-1), hits / 200, 1e-12);
    EXPECT_NEAR(ranking.ndcg.value_or(-1), gains / 200, 1e-12);
  }
}

TEST(GroupRanking, LabelsAreGainsAndGroupsWithNothingToRankAreLeftOut) {
  GroupedExamples examples;
  examples.Add({1, 0.9, 0, 1});
  examples.Add({1, 0.1, 0, 1});
  examples.Add({1, 0.5, 1, 0});
  EXPECT_FALSE(examples.ComputeRanking(2).ndcg);

  examples.Add({2, 0.3, 2, 1});
  examples.Add({2, 0.2, -1, 1});
  examples.Add({2, 0.1, 5, 1});
  const GroupRanking ranking = examples.ComputeRanking(2);
  EXPECT_EQ(ranking.groups, 1U);
  EXPECT_NEAR(ranking.ndcg.value_or(-1), 3 / (6 + 3 / std::log2(3)), 1e-12);
  EXPECT_EQ(ranking.hit_rate, 0);
  EXPECT_EQ(examples.ComputeRanking(3).hit_rate, 1);
}

}  // namespace
}  // namespace psctl::test
