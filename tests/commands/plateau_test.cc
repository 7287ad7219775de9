// Learning rates that fall at a plateau of the evaluation.
#include "tests/support/click_log.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

class Plateaus : public RankTest {
 protected:
  // Two passes make an epoch, and the model soon overfits.
  Plateaus() {
    Prepare(OnePhaseJob(), 1000);
    Write(dir_ / "test.csv", ClickLog(1000, 9));
  }

  static Settings Falling() {
    return {"data.eval=test.csv", "train.epochs=12", "train.plateau=2",
            "train.stop_metric=logloss"};
  }

  std::vector<double> Scales(const std::string& run) {
    std::vector<double> scales;
    for (const Fields& pass : Reports(run, "train")) scales.push_back(pass.Number("plateau_scale"));
    return scales;
  }

  // Replays the rule on the run's evaluations.
  void ExpectRule(const std::string& run) {
    std::map<size_t, double> losses;
    for (const Fields& report : Reports(run, "eval")) {
      losses[std::stoul(report.Text("pass"))] = report.Number("logloss");
    }
    double best = HUGE_VAL;
    double scale = 1;
    size_t pass = 0;
    int misses = 0;
    for (const double used : Scales(run)) {
      EXPECT_DOUBLE_EQ(used, scale) << run << ", after pass " << pass;
      if (!losses.contains(++pass)) continue;
      misses = losses[pass] < best ? 0 : misses + 1;
      best = std::min(best, losses[pass]);
      if (misses > 0 && misses % 2 == 0) scale *= 0.1;
    }
    EXPECT_LT(Scales(run).back(), 0.5) << run;
  }
};

TEST_F(Plateaus, RatesFallByTheRuleInEveryMode) {
  const auto last_change = [this](const std::string& run) {
    const std::vector<Fields> reports = Reports(run, "eval");
    return std::abs(reports.at(11).Number("logloss") - reports.at(10).Number("logloss"));
  };
  Train("steady", {"data.eval=test.csv", "train.epochs=12"});
  EXPECT_GT(last_change("steady"), 1e-2);
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    Train(mode, Falling() + Settings{"train.mode=" + mode});
    ExpectRule(mode);
    EXPECT_LT(last_change(mode), 1e-3) << mode;
  }
}

TEST_F(Plateaus, AResumeAtAnyPassGivesTheSameModel) {
  Train("whole", Falling());
  for (int passes = 1; passes < 24; ++passes) {
    Train("resumed", Falling() + Settings{"train.max_passes=" + std::to_string(passes)});
  }
  Train("resumed", Falling());
  EXPECT_EQ(Scales("resumed"), Scales("whole"));
  EXPECT_TRUE(CheckpointFiles("resumed") == CheckpointFiles("whole"));
}

TEST_F(Plateaus, PatienceEndsTheRunAfterTheRatesHaveFallen) {
  const Settings settings = Falling() + Settings{"train.patience=5", "train.epochs=50"};
  Train("whole", settings);
  ExpectRule("whole");
  const size_t passes = Scales("whole").size();
  EXPECT_EQ(Inspect("whole").Number("best.pass"), passes - 5);
  Train("resumed", settings + Settings{fmt::format("train.max_passes={}", passes - 3)});
  Train("resumed", settings);
  EXPECT_TRUE(CheckpointFiles("resumed") == CheckpointFiles("whole"));
  ExpectFailure(TrainCommand("other", settings + Settings{"train.patience=2"}), 2,
                {"train.plateau", "below train.patience"});
  ExpectFailure(TrainCommand("other", {"train.plateau=2"}), 2, {"nothing to evaluate"});
}

TEST_F(Plateaus, EveryTrainerLowersItsRatesAtOnce) {
  Train("alone", Falling());
  TrainOn({1, 2, "cluster", Falling() + Settings{"train.workers=1"}});
  TrainOnRanks(2, "ranks", Falling());
  for (const char* run : {"cluster", "ranks"}) {
    ExpectRule(run);
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("alone")) << run;
  }
}

}  // namespace
}  // namespace psctl::test
