// Jobs with tables.NAME.weight_decay.
#include "tests/support/click_log.h"
#include "tests/support/logs.h"
#include "tests/support/ranks.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

class DecayingJob : public RankTest {
 protected:
  static constexpr double kRate = 0.05;
  static constexpr double kStrength = 0.002;
  static constexpr size_t kLaterRows = 2000;

  static Settings Decay() { return {fmt::format("tables.ids.weight_decay={}", kStrength)}; }

  // The users of the first pass never return.
  void PrepareUsersWhoLeave(const std::string& job) {
    Prepare(job, 0);
    const std::string first = WithRespeltIds(ClickLog(500, 1), "user");
    const std::string later = ClickLog(kLaterRows, 2);
    Write(dir_ / "first.csv", first);
    Write(dir_ / "train.csv", first + later.substr(later.find('\n') + 1));
    SucceedInShell("cut -d, -f2 first.csv | tail -n +2 | sort -u > gone.txt");
  }

  // The mean of the log of the magnitude of those users' first weights, as a model has them.
  double MeanLogOfGoneUsers(const std::string& run) {
    const std::string out = SucceedInShell("psctl embeddings " + run +
                                           " gone.txt --feature user | tail -n +2 | cut -d, -f4");
    double sum = 0;
    for (const std::string_view line : Lines(out)) {
      sum += std::log(std::abs(std::stod(std::string(line))));
    }
    return sum / static_cast<double>(Lines(out).size());
  }

  // By how much that falls after the first pass, as a share of what a penalty in every step gives.
  double MeasureDecay(const std::string& run, const Settings& more) {
    const Settings settings = Decay() +
                              Settings{"tables.ids.optimizer={plugin='sgd'}", "train.cooldown=0",
                                       "tables.ids.accessor={initial_range=0.1}"} +
                              more;
    Train(run, settings + Settings{"train.max_passes=1"});
    const double before = MeanLogOfGoneUsers(run);
    Train(run, settings);
    return (before - MeanLogOfGoneUsers(run)) / (kRate * kStrength * kLaterRows);
  }
};

TEST_F(DecayingJob, RowsThatAreNeverTouchedAgainDecayInEveryMode) {
  PrepareUsersWhoLeave(OnePhaseJob());
  for (const std::string mode : {"sync", "async", "collective"}) {
    EXPECT_NEAR(MeasureDecay(mode, {"train.mode=" + mode}), 1, 0.1) << mode;
  }
  EXPECT_NEAR(MeasureDecay("held", {"train.mode=async", "train.push_every=3", "cluster.servers=3"}),
              1, 0.1);
  // Like the changes of its two workers, the decay of geo mode is divided by the root of 2.
  EXPECT_NEAR(MeasureDecay("geo", {"train.mode=geo"}), std::sqrt(0.5), 0.1);
  EXPECT_EQ(MeasureDecay("off", {"tables.ids.weight_decay=0"}), 0);
}

TEST_F(DecayingJob, APhaseThatDoesNotTrainTheTableDoesNotDecayIt) {
  PrepareUsersWhoLeave(TwoPhaseJob());
  for (const std::string mode : {"sync", "async"}) {
    EXPECT_NEAR(MeasureDecay(mode, {"train.mode=" + mode}), 1, 0.15) << mode;
  }
}

TEST_F(DecayingJob, AnyNumberOfServersOrRanksAndAResumeGiveTheSameBits) {
  Prepare(OnePhaseJob(), 1450);
  const Settings settings = Decay() + Settings{"tables.ids.optimizer={plugin='adam'}"};
  Train("one", settings + Settings{"cluster.servers=1"});
  Train("three", settings + Settings{"cluster.servers=3"});
  Train("resumed", settings + Settings{"cluster.servers=2", "train.max_passes=1"});
  Train("resumed", settings + Settings{"cluster.servers=1"});
  EXPECT_TRUE(CheckpointFiles("resumed") == CheckpointFiles("one"));
  for (const std::string placement : {"split", "replicated"}) {
    TrainOnRanks(2, placement, settings + Settings{"tables.ids.placement=" + placement});
  }
  for (const char* run : {"three", "split", "replicated"}) {
    EXPECT_TRUE(SavedRows(dir_ / run) == SavedRows(dir_ / "one")) << run;
  }
}

TEST_F(DecayingJob, DoesNotKeepUnseenRowsFromBeingEvicted) {
  PrepareUsersWhoLeave(OnePhaseJob());
  const Settings days = {"train.passes_per_day=1",
                         "tables.ids.accessor.delete_after_unseen_days=1"};
  Train("with", days + Decay());
  Train("without", days);
  Train("all");
  EXPECT_EQ(SavedRows(dir_ / "with").size(), SavedRows(dir_ / "without").size());
  EXPECT_LT(SavedRows(dir_ / "with").size(), SavedRows(dir_ / "all").size());
}

TEST_F(DecayingJob, WorksWithUsersPlugins) {
  PrepareUsersWhoLeave(OnePhaseJob());
  const Settings plugins = {"tables.ids.accessor.plugin=" + TestPlugin("helper1"),
                            "tables.ids.optimizer.plugin=" + TestPlugin("frozen_optimizer")};
  Train("with", plugins + Decay());
  Train("without", plugins);
  const auto sum_of_squares = [this](const std::string& run) {
    double sum = 0;
    for (const auto& [key, row] : SavedRows(dir_ / run)) sum += std::pow(row.at("weight")[0], 2);
    return sum;
  };
  EXPECT_LT(sum_of_squares("with"), 0.95 * sum_of_squares("without"));
}

TEST_F(DecayingJob, IsRefusedWhereItCannotWork) {
  Prepare(OnePhaseJob(), 10);
  for (const std::string& plugin : {std::string("bf16"), TestPlugin("frozen_accessor")}) {
    ExpectFailure(TrainCommand("run", Decay() + Settings{"tables.ids.accessor.plugin=" + plugin}),
                  2, {"tables.ids.weight_decay", "32-bit floats"});
  }
  ExpectFailure(TrainCommand("run", {"tables.ids.weight_decay=-1"}), 2, {"weight_decay"});
  EXPECT_THAT(ParseJob("[updater]\n[tables.ids]\nweight_decay = 0.1").status().message(),
              ::testing::AllOf(HasSubstr("job.toml:3"), HasSubstr("an updater's clients")));
}

}  // namespace
}  // namespace psctl::test
