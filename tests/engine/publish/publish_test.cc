// Bases and deltas, the gate, and `psctl rewind`.
#include <filesystem>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/inference/score_files.h"
#include "engine/table/sharding.h"
#include "tests/support/click_log.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::ElementsAre;

class Publishing : public OnlineTest {
 protected:
  Words Checkpoints(const std::string& run) {
    return Must(Disk().List(dir_ / (run + "/checkpoints")));
  }

  void Damage(const std::string& path) {
    std::string bytes = Read(dir_ / path);
    bytes[bytes.size() - 3] ^= 1;
    Write(dir_ / path, bytes);
  }

  // As when the clicks fail to be joined to the shows.
  static std::string WithoutClicks(std::string log) {
    for (size_t at = 0; (at = log.find("\n1,", at)) != std::string::npos;) log[++at] = '0';
    return log;
  }
};

// The changes that turn `before` into `now`.
ShardRows DiffShards(const ShardRows& before, const ShardRows& now) {
  ShardRows changes;
  changes.Reset(now.width);
  std::ranges::set_difference(before.keys, now.keys, std::back_inserter(changes.deleted));
  for (size_t i = 0; i < now.keys.size(); ++i) {
    const size_t old = std::ranges::find(before.keys, now.keys[i]) - before.keys.begin();
    if (old == before.keys.size() || !std::ranges::equal(before.Row(old), now.Row(i))) {
      changes.Add(now.keys[i], now.Row(i));
    }
  }
  return changes;
}

TEST(ShardRows, FoldingTheDifferencesGivesEachState) {
  Random random(1);
  std::vector<ShardRows> layers(1);
  ShardRows before;
  layers[0].Reset(2);
  before.Reset(2);
  TableSpec spec;
  spec.dim = 1;
  ModelTable table(RowCodec(spec, Vectors::kFp32));
  std::vector<uint64_t> keys;
  for (uint64_t key = 0; keys.size() < 60; ++key) {
    if (ShardOf(key) == ShardOf(0)) keys.push_back(key);
  }
  for (int round = 0; round < 200; ++round) {
    ShardRows now;
    now.Reset(2);
    std::vector<float> expected;
    for (const uint64_t key : keys) {
      const bool present = random.Below(40) >= (round % 4 == 0 ? 20 : 1);
      const std::vector<float> row = {present ? 1.0F : 0,
                                      present ? static_cast<float>(random.Below(2)) : 0};
      if (present) now.Add(key, row);
      expected = expected + row;
    }
    layers.push_back(DiffShards(before, now));
    FoldShards(layers, &before);
    ASSERT_EQ(before.keys, now.keys);
    ASSERT_EQ(before.values, now.values);

    // A server sees the new state through the overlay before its table has it, and then without.
    const ModelTable::Overlay overlay({layers.back()});
    std::vector<float> pulled(expected.size());
    table.Pull(keys, &overlay, pulled.data());
    ASSERT_EQ(pulled, expected);
    table.Apply(ShardOf(0), layers.back());
    table.Pull(keys, nullptr, pulled.data());
    ASSERT_EQ(pulled, expected);
    ASSERT_EQ(table.size(), now.keys.size());
  }
}

TEST_F(Publishing, EveryVersionEqualsItsCheckpointOnAnyNumberOfServers) {
  PrepareLogs(TwoPhaseJob(), 8, 1500);
  const Settings settings = {"checkpoint.keep=8", "tables.ids.max_memory_mib=1",
                             "tables.ids.dim=128",
                             "tables.ids.accessor.delete_after_unseen_days=0"};
  Train("run", settings + Settings{"cluster.servers=3", "train.max_passes=2"});
  Train("run", settings + Settings{"cluster.servers=2", "train.max_passes=6"});
  Train("run", settings + Settings{"online.end_day=20260102"});
  ASSERT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6d 7d 8b");
  size_t deleted = 0;
  for (uint64_t number = 1; number <= 8; ++number) deleted += ExpectExact("run", number);
  EXPECT_GT(deleted, 50U);

  // The cap evicts alike, too.
  Train("unbroken", settings + Settings{"online.end_day=20260102"});
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("unbroken"));

  const Fields line = Reports("run", "publish").at(6);
  const Fields delta = Inspect(VersionPath("run", 7));
  EXPECT_EQ(line.Text("kind"), "delta");
  EXPECT_EQ(line.Text("rows"), delta.Text("tables.ids.changed"));
  EXPECT_EQ(line.Text("deleted"), delta.Text("tables.ids.deleted"));
  EXPECT_EQ(delta.Text("tables.ids.keys"),
            Inspect("run/checkpoints/pass-00000007").Text("tables.ids.keys"));
}

TEST_F(Publishing, AGapIsRefusedAndARepeatChangesNothing) {
  // With this dim, a shard has room for two rows. Key 1 has the lowest score when a third comes.
  Words ids;
  for (uint64_t key = 1; ids.size() < 4; ++key) {
    if (ShardOf(key) == ShardOf(1)) ids.push_back(std::to_string(key));
  }
  PrepareLogs(OnePhaseJob(), 0);
  WriteSplit(Split(0), fmt::format("clicked,id\n0,{}\n1,{}\n", ids[0], ids[1]));
  WriteSplit(Split(1), fmt::format("clicked,id\n1,{}\n1,{}\n", ids[1], ids[2]));
  WriteSplit(Split(2), fmt::format("clicked,id\n1,{}\n", ids[3]));
  Write(dir_ / "train.csv", "id\n" + Join(ids, "\n"));
  Train("run", {"features=[{columns='id', kind='sparse', hash=false}]", "tables.ids.dim=60",
                "tables.ids.max_memory_mib=1", "train.max_passes=3"});
  const auto open = [this](uint64_t number) {
    return Must(StoredModel::Open(Disk(), dir_ / VersionPath("run", number)));
  };
  EXPECT_EQ(Inspect(VersionPath("run", 2)).Number("tables.ids.changed"), 2);
  EXPECT_EQ(ExpectExact("run", 3), 1U);
  EXPECT_EQ(Inspect(VersionPath("run", 3), "id=1").Text("row"), "null");
  EXPECT_EQ(Inspect(VersionPath("run", 2), "id=1").Number("row.counts.0"), 1);

  const auto model = Must(Model::Load(Disk(), open(1)));
  const auto scores = [&] {
    std::vector<double> all;
    EXPECT_TRUE(IsOk(ScoreFiles({Disk()}, *model, {dir_ / "train.csv"}, Purpose::kScoring,
                                [&all](const Rows& /*rows*/, std::span<const double> more) {
                                  all.assign(more.begin(), more.end());
                                  return Status();
                                })));
    return all;
  };
  EXPECT_THAT(model->Apply(Disk(), open(3)).message(),
              HasSubstr("it changes version 2, and not 1"));
  ExpectClose(scores(), Predict(VersionPath("run", 1)), 0, 1e-8);
  for (int repeat = 0; repeat < 2; ++repeat) {
    ASSERT_OK(model->Apply(Disk(), open(2)));
    ExpectClose(scores(), Predict(Export("run/checkpoints/pass-00000002")), 0, 1e-8);
  }
  ASSERT_OK(model->Apply(Disk(), open(3)));
  EXPECT_FALSE(model->Apply(Disk(), open(2)).ok());
  ExpectClose(scores(), Predict(Export("run")), 0, 1e-8);

  std::filesystem::remove_all(dir_ / VersionPath("run", 2));
  ExpectFailure({"predict", "run/exports", "train.csv"}, 1,
                {"changes version 2, which is not beside it"});
}

TEST_F(Publishing, ADeltaAfterJoinHasThatNetAndTheTableItSaw) {
  PrepareLogs(TwoPhaseJob(), 4);
  Train("run", {"publish.after_phase=join", "online.end_day=20260101", "checkpoint.keep=4"});
  ASSERT_EQ(Versions("run"), "1b 2d 3d 4b");
  const Tree delta = ExportedFiles(VersionPath("run", 3));
  EXPECT_TRUE(delta.at("net-join.0") ==
              ExportedFiles("run/checkpoints/pass-00000003").at("net-join.0"));
  EXPECT_TRUE(delta.at("table-ids.0") ==
              ExportedFiles("run/checkpoints/pass-00000002").at("table-ids.0"));
  ExpectExact("run", 4);
}

TEST_F(Publishing, ARowWaitsUntilItHasGainedTheThreshold) {
  PrepareLogs(OnePhaseJob(), 0);
  for (size_t i = 0; i < 4; ++i) WriteSplit(Split(i), "clicked,id\n1,slow\n1,fast\n1,fast\n");
  Train("run", {"features=[{columns='id', kind='sparse'}]",
                "tables.ids.accessor.delta_threshold=1.5", "online.end_day=20260101"});
  std::vector<double> shows;
  for (uint64_t number = 1; number <= 4; ++number) {
    shows.push_back(Inspect(VersionPath("run", number), "id=slow").Number("row.counts.0"));
    EXPECT_EQ(Inspect(VersionPath("run", number), "id=fast").Number("row.counts.0"), 2 * number);
  }
  EXPECT_THAT(shows, ElementsAre(1, 1, 3, 4));
}

TEST_F(Publishing, RetentionKeepsWhatAKeptDeltaNeeds) {
  PrepareLogs(OnePhaseJob(), 15, 20);
  const Settings settings = {"publish.keep=3", "checkpoint.keep=1", "checkpoint.keep_hours=0"};
  Write(dir_ / "run/exports/notes.txt", "mine");
  Train("run", settings + Settings{"train.max_passes=13"});
  EXPECT_EQ(Versions("run"), "8b 9d 10d 11d 12b 13d");
  Train("run", settings + Settings{"train.max_passes=14"});
  EXPECT_EQ(Versions("run"), "12b 13d 14d");
  EXPECT_THAT(Checkpoints("run"), ElementsAre("pass-00000008", "pass-00000012", "pass-00000014"));
  EXPECT_EQ(Must(Disk().List(dir_ / "run/exports")).size(), 4U);
}

TEST_F(Publishing, AJobOnPlainFilesPublishesOnTheWayAndAtItsEnd) {
  Prepare(OnePhaseJob(), 2500);
  Train("run", {"publish.every_passes=2"});
  EXPECT_EQ(Versions("run"), "1b 2d 3d");
  ExpectExact("run", 3);
  Train("later");
  for (int repeat = 0; repeat < 2; ++repeat) Train("later", {"publish.every_passes=2"});
  EXPECT_EQ(Versions("later"), "1b");
  ExpectExact("later", 1);
  ExpectFailure({"export-model", "run", "--to", VersionPath("run", 1)}, 2,
                {"for published versions"});
}

TEST_F(Publishing, DamageOrAChangeOfModelGivesABase) {
  PrepareLogs(TwoPhaseJob(), 0);
  const auto train = [this](size_t passes, const Settings& more = {}) {
    WriteSplit(fmt::format("20260101/{:02}00", passes - 1), ClickLog(100, passes));
    const Outcome outcome =
        Run(TrainCommand("run", more + Settings{"online.split_minutes=60", "cluster.servers=2",
                                                fmt::format("train.max_passes={}", passes)}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  size_t passes = 0;
  train(++passes);
  for (const char* file : {"/table-ids.1", "/net-join.0", "/MODEL"}) {
    train(++passes);
    Damage(VersionPath("run", passes) + file);
    EXPECT_THAT(train(++passes), HasSubstr("publishing a base in place of a delta"));
    ExpectExact("run", passes);
  }
  train(++passes, {"train.served_phase=update"});
  EXPECT_EQ(Versions("run"), "1b 2d 3b 4d 5b 6d 7b 8b");
  EXPECT_EQ(Must(Disk().List(dir_ / "run/exports")).size(), 8U);
}

TEST_F(Publishing, NeverGoesBackBehindAVersionOrUsesItsNumberAgain) {
  PrepareLogs(OnePhaseJob(), 7);
  Train("run", {"train.max_passes=6"});
  for (const char* pass : {"5", "6"}) {
    Damage(fmt::format("run/checkpoints/pass-0000000{}/MANIFEST", pass));
  }
  EXPECT_THAT(Run(TrainCommand("run", {"train.max_passes=5"})).err,
              HasSubstr("nothing is published until after pass 6"));
  Train("run", {"train.max_passes=7"});
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6d 7b");
  EXPECT_EQ(Inspect("run/exports").Text("passes"), "7");
  Succeed(TrainCommand("run", {"train.max_passes=2"}) + Words{"--restart", "--replace-published"});
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6d 7b 8b 9d");
  ExpectExact("run", 9);
}

TEST_F(Publishing, TheGateHoldsBadPassesBackAndSaysWhy) {
  PrepareLogs(OnePhaseJob(), 8, 1000);
  WriteSplit(Split(3), ClickLog(30, 1));
  const Settings gate = {"publish={min_rows=100, recovery_passes=2}", "checkpoint.keep=1",
                         "checkpoint.keep_hours=0"};
  const std::string log = Run(TrainCommand("run", gate + Settings{"train.max_passes=5"})).err;
  EXPECT_THAT(log, HasSubstr("psctl rewind --to 5"));
  EXPECT_THAT(log,
              HasSubstr("nothing is published after pass 5, because pass 4 (20260101/1800) had 30 "
                        "rows, below publish.min_rows = 100"));
  EXPECT_EQ(Versions("run"), "1b 2d 3d");
  EXPECT_THAT(Inspect("run").Text("held"), HasSubstr("30 rows"));
  EXPECT_THAT(Checkpoints("run"), ElementsAre("pass-00000003", "pass-00000004", "pass-00000005"));

  // The day's base is still owed.
  Train("run", gate + Settings{"train.max_passes=7"});
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d");
  EXPECT_EQ(Inspect(VersionPath("run", 4)).Text("passes"), "6");
  EXPECT_EQ(Reports("run", "hold").size(), 2U);

  WriteSplit(Split(1), WithoutClicks(ClickLog(1000, 2)));
  for (const auto& [setting, reason] : std::vector<std::pair<std::string, std::string>>{
           {"min_auc=0.1",
            "pass 2 (20260101/0600) had auc undefined, against publish.min_auc = 0.1"},
           {"min_auc=0.99", ", below publish.min_auc = 0.99"},
           {"min_copc=0.2", "had copc 0.0000, below publish.min_copc = 0.2"},
           {"max_copc=0.2", ", above publish.max_copc = 0.2"}}) {
    // A bad pass between two versions counts too.
    Train(setting, {"publish." + setting, "publish.gate=false", "publish.every_passes=3",
                    "train.max_passes=3"});
    EXPECT_EQ(Versions(setting), "");
    ExpectFailure({"predict", setting + "/exports", "job.toml"}, 1, {"has published nothing"});
    ExpectFailure({"inspect", setting + "/exports"}, 1, {"has published nothing"});
    EXPECT_THAT(Reports(setting, "hold").at(0).Text("reason"), HasSubstr(reason));
  }
}

TEST_F(Publishing, ARewindLeavesNoTraceOfTheBadPass) {
  PrepareLogs(OnePhaseJob(), 8, 500);
  WriteSplit(Split(5), WithoutClicks(ClickLog(500, 6)));
  const Settings settings = {"publish={gate=false, min_copc=0.1, recovery_passes=1000000}",
                             "checkpoint.keep_hours=0", "checkpoint.every_passes=1",
                             "online.end_day=20260102"};
  Train("run", settings);
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d");

  const Tree before = ReadTree(dir_ / "run");
  ExpectFailure({"rewind", "run"}, 2, {"--to"});
  ExpectFailure({"rewind", "logs", "--to", "1"}, 1, {"not a psctl run"});
  ExpectFailure({"rewind", "run", "--to", "2"}, 2, {"5 (before 20260102/0600), 4 (before"});
  ExpectFailure({"rewind", "run", "--skip", "20260101"}, 2, {"no checkpoint from before that"});
  ExpectFailure({"rewind", "run", "--skip", "6", "--to", "8"}, 2,
                {"has trained on what --skip names"});
  ExpectFailure({"rewind", "run", "--skip", "8"}, 2, {"because pass 6", "--to 7"});
  ExpectFailure({"export-model", "run", "--to", "run/exports/"}, 2,
                {"publishes its versions there"});
  ExpectFailure({"rewind", "run", "--skip", "noon"}, 2, {"--skip: \"noon\""});
  EXPECT_TRUE(ReadTree(dir_ / "run") == before);

  EXPECT_THAT(Succeed({"rewind", "run", "--skip", "6"}),
              HasSubstr("pass-00000005\nskips 20260102/0600\n"));
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6b");
  ExpectExact("run", 6);
  Train("run", settings);
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6b 7b 8b");
  ExpectExact("run", 7);
  EXPECT_EQ(Reports("run", "train").size(), 8U);
  Train("clean", settings + Settings{"online.skip=20260102/0600"});
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("clean"));

  // A second one remembers what the first skipped.
  Succeed({"rewind", "run", "--to", "run/checkpoints/pass-00000004"});
  Train("run", settings);
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("clean"));

  Process running(dir_.path(), TrainCommand("run"));
  Await(running, "resume",
        [&] { return running.Peek().err.find("resuming") != std::string::npos; });
  ExpectFailure({"rewind", "run", "--to", "4"}, 1, {"stop it first"});
}

}  // namespace
}  // namespace psctl::test
