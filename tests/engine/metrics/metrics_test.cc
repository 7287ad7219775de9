#include "engine/metrics/metrics.h"

#include "engine/base/random.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

float Logit(double p) { return std::log(p / (1 - p)); }

TEST(Metrics, WorkedExample) {
  Metrics metrics;
  for (const double p : {0.95, 0.62}) metrics.Add(Logit(p), true);
  for (const double p : {0.35, 0.65, 0.75, 0.15}) metrics.Add(Logit(p), false);
  const Scores scores = metrics.Compute();
  EXPECT_EQ(scores.examples, 6U);
  ExpectClose(std::vector{*scores.auc, *scores.mae, *scores.rmse, *scores.actual_mean,
                          *scores.predicted_mean, *scores.copc, *scores.logloss},
              {0.75, 0.38833333, 0.46132057, 0.33333333, 0.57833333, 0.57636888,
               -std::log(0.95 * 0.62 * 0.65 * 0.35 * 0.25 * 0.85) / 6});
  EXPECT_FALSE(scores.bucket_error) << "six rows cannot show a calibration error";
}

TEST(Metrics, WhatIsUndefinedIsNotMadeUp) {
  Metrics metrics;
  EXPECT_FALSE(metrics.Compute().logloss);
  metrics.Add(0.5, true);
  EXPECT_FALSE(metrics.Compute().auc);
  EXPECT_TRUE(metrics.Compute().logloss);
}

TEST(Metrics, ExtremeLogitsStayFinite) {
  Metrics metrics;
  metrics.Add(-1000, true);
  metrics.Add(1000, false);
  EXPECT_EQ(metrics.Compute().logloss, 1000);
  EXPECT_EQ(metrics.Compute().auc, 0);
}

// One worker has only the positives and one only the negatives, so neither has an AUC of its own.
TEST(Metrics, MergedAucIsExactForTiedAndTinyScores) {
  struct Spread {
    float centre, width, grid;
  };
  for (const Spread spread : {Spread{-1, 4, 0}, Spread{0, 2, 0.5}, Spread{-12, 3, 0},
                              Spread{-22, 3, 0}, Spread{-10, 0.1, 0}, Spread{1, 0, 0}}) {
    Random random(7);
    std::vector<Metrics> workers(2);
    std::vector<double> scores;
    std::vector<bool> labels;
    for (int i = 0; i < 20'000; ++i) {
      labels.push_back(random.Below(4) == 0);
      float offset = spread.width * (random.Uniform() - (labels.back() ? 0.4F : 0.6F));
      if (spread.grid > 0) offset = std::round(offset / spread.grid) * spread.grid;
      scores.push_back(spread.centre + offset);
      workers[labels.back() ? 0 : 1].Add(scores.back(), labels.back());
    }
    workers[0].Merge(workers[1]);
    EXPECT_NEAR(*workers[0].Compute().auc, ExactAuc(scores, labels), 1e-4) << spread.centre;
  }
}

TEST(Metrics, BucketErrorWeighsGroupsThatHaveEnoughData) {
  Metrics metrics;
  const auto add = [&metrics](double p, int shows, int clicks) {
    for (int i = 0; i < shows; ++i) metrics.Add(Logit(p), i < clicks);
  };
  add(0.1, 10'000, 1200);  // 20% off.
  add(0.3, 10, 10);        // Too few to judge, and too far from the next to join it.
  add(0.503, 200, 80);     // Too few alone, so it joins the next: 200 clicks for about 504.
  add(0.504, 800, 120);
  EXPECT_NEAR(*metrics.Compute().bucket_error,
              (0.2 * 10'000 + (1 - 200 / (0.503 * 200 + 0.504 * 800)) * 1000) / 11'000, 1e-4);
}

}  // namespace
}  // namespace psctl::test
