// WeightDecay against the penalty that it stands for: on the whole table, in every step.
#include "engine/table/weight_decay.h"

#include "engine/base/random.h"
#include "tests/support/jobs.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

// A table of vectors of one weight, for examples of one id.
struct DecayingTable {
  DecayingTable(const std::string& optimizer, double strength,
                const PluginSettings& settings = {{"initial_range", 1}, {"zero_init", 0}})
      : table(MakeAccessor("ctr", 1, settings, optimizer)),
        decay(table, NewPenalty(table.accessor()), strength, 1) {}

  static RowPenalty NewPenalty(const Accessor& accessor) {
    std::optional<RowPenalty> penalty = RowPenalty::Of(accessor);
    if (!penalty) throw std::runtime_error("the accessor lacks the fields");
    return *penalty;
  }

  void AddRows(uint64_t count) {
    for (uint64_t key = 0; key < count; ++key) PushOne(table, key, 1, 0);
  }
  float Vector(uint64_t key) { return PullOne(table, key).back(); }

  // Pushes a gradient for the vector alone.
  void Push(uint64_t key, float gradient, const psctl_step& step) {
    const uint32_t feature = 0;
    const std::array<double, 2> inputs = {1, 0};
    const std::array<float, 2> gradients = {0, gradient};
    ASSERT_OK(table.Push({{&key, 1}, {&feature, 1}, inputs, gradients}, step, true));
  }

  SparseTable table;
  WeightDecay decay;
};

TEST(WeightDecay, IsExactWhenAStepHasManyMoreIdsThanTheTableHasRows) {
  constexpr size_t kExamples = 10'000;
  constexpr double kStrength = 1e-4;
  for (const char* name : {"sgd", "rowwise_adagrad", "adam", "shared_adam", "ctr_adagrad"}) {
    SCOPED_TRACE(name);
    DecayingTable lazy(name, kStrength);
    lazy.AddRows(100);
    const TableValues before = AllRows(lazy.table);
    for (uint64_t step = 1; step <= 10; ++step) {
      ASSERT_OK(lazy.decay.Apply(MakeStep(1, step, 0, 0.5), kExamples));
    }
    const TableValues after = AllRows(lazy.table);
    const auto optimizer = MakeOptimizer(name);
    for (auto [key, row] : before) {
      for (const std::string field : {"weight", "vector"}) {
        auto weight = static_cast<float>(row[field][0]);
        std::vector<float> state(row[field + "_state"].begin(), row[field + "_state"].end());
        for (uint64_t step = 1; step <= 10; ++step) {
          const auto gradient = static_cast<float>(kStrength * kExamples * weight);
          ASSERT_OK(
              optimizer->Update(MakeStep(1, step, 0, 0.5), 1, &weight, state.data(), &gradient));
        }
        ExpectClose(after.at(key).at(field), {weight});
      }
      for (const char* field : {"show", "click", "delta_score", "unseen_days", "feature"}) {
        EXPECT_EQ(after.at(key).at(field), row[field]) << field;
      }
    }
  }
}

TEST(WeightDecay, ShrinksEveryUntouchedRowAsAPenaltyInEveryStepWould) {
  constexpr uint64_t kSteps = 2048;
  constexpr double kRate = 0.05;  // The default of sgd.
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const uint64_t rows = 1 + random.Below(5000);
    const size_t examples = 100 + random.Below(400);
    const double loss_per_step = 0.1 / kSteps;
    DecayingTable lazy("sgd", loss_per_step / kRate / static_cast<double>(examples));
    lazy.AddRows(rows);
    std::vector<double> expected;
    for (uint64_t key = 0; key < rows; ++key) {
      expected.push_back(lazy.Vector(key) * std::pow(1 - loss_per_step, kSteps));
    }
    const uint64_t first = kSteps * (1 + random.Below(1000));
    for (uint64_t step = first; step < first + kSteps; ++step) {
      ASSERT_OK(lazy.decay.Apply(MakeStep(seed, step, 0), examples));
    }
    std::vector<float> actual;
    for (uint64_t key = 0; key < rows; ++key) actual.push_back(lazy.Vector(key));
    ExpectClose(actual, expected, 1e-3);
  }
}

// An id that is in a share p of the steps, with the loss (w - 1)^2 / 2, has its penalised optimum
// at p / (p + the penalty of a step). Multiplying the weights by a constant would not find it.
TEST(WeightDecay, RareRowsAreHeldBackAsFarAsTheWholeTablesOptimum) {
  constexpr size_t kExamples = 256;
  constexpr double kPenalty = 0.1;
  constexpr uint64_t kSteps = 3000;
  constexpr uint64_t kKeys = 30;
  const std::array<double, 3> shares = {0.03, 0.1, 0.9};
  for (const auto& [name, scale] :
       {std::pair("sgd", 2.0), {"rowwise_adagrad", 6.0}, {"adam", 30.0}, {"ftrl", 6.0}}) {
    DecayingTable lazy(name, kPenalty / kExamples);
    Random random(7);
    std::array<double, 3> means = {};
    for (uint64_t number = 1; number <= kSteps; ++number) {
      const psctl_step step = MakeStep(1, number, 0, scale);
      for (uint64_t key = 0; key < kKeys; ++key) {
        const float weight = lazy.Vector(key);
        if (random.Uniform() < shares[key % 3]) lazy.Push(key, weight - 1, step);
        if (number > kSteps / 2) means[key % 3] += weight * 6.0 / (kSteps * kKeys);
      }
      ASSERT_OK(lazy.decay.Apply(step, kExamples));
    }
    for (size_t i = 0; i < shares.size(); ++i) {
      EXPECT_NEAR(means[i], shares[i] / (shares[i] + kPenalty), 0.03) << name << " " << shares[i];
    }
  }
}

TEST(WeightDecay, VisitsNoMoreRowsThanTheStepsHaveIds) {
  constexpr size_t kExamples = 100;
  constexpr uint64_t kSteps = 1024;
  for (const uint64_t rows : {2000, 20'000}) {
    DecayingTable lazy("adam", 1e-3);
    lazy.AddRows(rows);
    for (uint64_t step = kSteps; step < 2 * kSteps; ++step) {
      ASSERT_OK(lazy.decay.Apply(MakeStep(1, step, 0), kExamples));
    }
    // Adam's state ends with 0.999 to the power of one more than the row's steps.
    double visits = 0;
    for (const auto& [key, row] : AllRows(lazy.table)) {
      const double steps =
          std::round(std::log(row.at("vector_state").back()) / std::log(0.999)) - 1;
      ASSERT_GE(steps, 1) << key;
      visits += steps;
    }
    EXPECT_LE(visits, kExamples * kSteps) << rows;
    EXPECT_GE(visits, kExamples * kSteps / 2) << rows;
  }
}

TEST(WeightDecay, LeavesRowsAloneUntilTheyAreTrained) {
  DecayingTable lazy("adam", 1, {{"admit_count", 5}});
  lazy.AddRows(10);
  const TableValues before = AllRows(lazy.table);
  ASSERT_OK(lazy.decay.Apply(MakeStep(1, 1, 0), 10'000));
  EXPECT_EQ(AllRows(lazy.table), before);
}

TEST(WeightDecay, MomentumDoesNotCarryAWeightPastItsBound) {
  DecayingTable lazy("adam", 1e-9, {{"weight_bound", 0.5}});
  for (uint64_t step = 1; step <= 20; ++step) lazy.Push(1, -1, MakeStep(1, step, 0, 100));
  ASSERT_OK(lazy.decay.Apply(MakeStep(1, 21, 0, 100), 10'000));
  EXPECT_EQ(lazy.Vector(1), 0.5);
}

}  // namespace
}  // namespace psctl::test
