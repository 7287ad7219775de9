#include "engine/model/loss.h"

#include "engine/base/random.h"
#include "engine/model/task_metrics.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

std::vector<Head> NumericHeads(LabelScale scale) {
  std::vector<Head> heads(6);
  heads[0].task = Head::Task::kRegression;
  heads[1].task = heads[2].task = Head::Task::kHuber;
  heads[2].delta = scale.spread / 8;
  heads[3].task = heads[4].task = heads[5].task = Head::Task::kTweedie;
  heads[3].power = 1;
  heads[4].power = 1.5;
  heads[5].power = 1.99;
  for (Head& head : heads) head.fit = scale;
  return heads;
}

TEST(NumericLoss, TheGradientIsOneMultipleOfTheReportedLossesSlope) {
  Random random(1);
  for (const LabelScale scale : {LabelScale{3e5, 1e5}, LabelScale{1e-3, 4e-3}}) {
    for (const Head& head : NumericHeads(scale)) {
      double multiple = 0;
      for (int i = 0; i < 200; ++i) {
        const double output = 4 * random.Uniform() - 2;
        const double label = i % 4 == 0 ? 0 : 3 * scale.center * random.Uniform();
        const auto loss = [&](double z) { return NumericLoss(head, ApplyLink(head, z), label); };
        const double slope = (loss(output + 1e-6) - loss(output - 1e-6)) / 2e-6;
        const double gradient = NumericGradient(head, output, label);
        if (i == 0) multiple = gradient / slope;
        EXPECT_NEAR(gradient, multiple * slope, 1e-5) << head.task_name();
      }
      EXPECT_EQ(NumericLoss(head, scale.center, scale.center), 0);
      EXPECT_GT(multiple, 0);
    }
  }
}

TEST(NumericLoss, TheGradientIgnoresTheUnitAndStaysFinite) {
  const std::vector<Head> small = NumericHeads({2, 3});
  const std::vector<Head> large = NumericHeads({2e9, 3e9});
  for (size_t i = 0; i < small.size(); ++i) {
    EXPECT_NEAR(NumericGradient(small[i], 0.3, 7), NumericGradient(large[i], 0.3, 7e9), 1e-9);
    for (const double output : {-1e30, 0.0, 1e30}) {
      for (const double label : {0.0, 1e19}) {
        EXPECT_LE(std::abs(NumericGradient(small[i], output, label)), 1000);
        EXPECT_TRUE(std::isfinite(NumericLoss(small[i], ApplyLink(small[i], output), label)));
      }
    }
  }
}

TEST(TaskMetrics, ALargeOffsetAndAnyDivisionAmongWorkersChangeNothing) {
  const auto measure = [](double offset, size_t workers) {
    const Head head = NumericHeads({offset, 1})[0];
    Random random(3);
    std::vector<TaskMetrics> parts(workers);
    for (size_t i = 0; i < 1000; ++i) {
      const double label = offset + static_cast<double>(random.Below(64)) / 8;
      parts[i % workers].Add(head, label + static_cast<double>(random.Below(16)) / 8, label,
                             static_cast<double>(i % 3));
    }
    std::string packed;
    for (const TaskMetrics& part : parts) part.PackInto(&packed);
    TaskMetrics all;
    for (std::string_view rest = packed; !rest.empty();) PSCTL_CHECK(all.MergePacked(&rest).ok());
    const Scores scores = all.Compute(head);
    return std::vector{scores.rmse.value_or(0), scores.mae.value_or(0), scores.r2.value_or(0),
                       scores.actual_mean.value_or(0) - offset};
  };
  const std::vector<double> plain = measure(0, 1);
  ExpectClose(plain, {1.1, 0.94, 0.77, 3.94}, 0.06);
  ExpectClose(measure(1e9, 6), plain);
}

TEST(TaskMetrics, PredictingTheMeanLabelHasANormalisedEntropyOfOne) {
  for (const std::vector<double>& labels : {std::vector<double>{1, 0, 0, 0}, {0.1, 0.4}}) {
    TaskMetrics metrics;
    for (const double label : labels) metrics.Add(Head(), std::log(1.0 / 3), label, 1);
    EXPECT_NEAR(metrics.Compute(Head()).ne.value_or(0), 1, 1e-9);
  }
}

TEST(LabelScale, TheBulkIgnoresOutliersAndAConstantHasASpread) {
  Random random(5);
  std::vector<double> sample(1000);
  for (double& label : sample) label = 100 + 10 * random.Uniform();
  const LabelScale clean = LabelScale::OfBulk(sample);
  std::fill_n(sample.begin(), 20, 1e15);
  const LabelScale dirty = LabelScale::OfBulk(sample);
  ExpectClose(std::vector{dirty.center, dirty.spread}, {clean.center, clean.spread}, 0.03);
  for (const double constant : {0.0, -0.1, 1e19}) {
    const LabelScale scale = LabelScale::OfBulk(std::vector<double>(777, constant));
    EXPECT_TRUE(scale.IsSound());
    EXPECT_EQ(scale.center, constant);
  }
}

}  // namespace
}  // namespace psctl::test
