// What releases have stored must open for ever. tests/samples/README.md says how the samples were
// made. They are never made again.
#include <filesystem>

#include "engine/base/text.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

// Every number in the output of `psctl predict`.
std::vector<double> AllScores(const std::string& text) {
  std::vector<double> scores;
  for (const std::string_view line : Lines(text)) {
    if (line.starts_with("clicked")) continue;
    for (const std::string_view cell : Split(line, ',')) {
      scores.push_back(std::stod(std::string(cell)));
    }
  }
  return scores;
}

class StoredSample : public OnlineTest {
 protected:
  void Copy(const std::string& folder) {
    std::filesystem::copy(PSCTL_SOURCE_DIR "/tests/samples/" + folder, dir_.path(),
                          std::filesystem::copy_options::recursive);
  }

  void ExpectScores(const std::string& model, const std::string& stored, double tolerance,
                    const std::string& rows = "train.csv") {
    SCOPED_TRACE(model);
    const std::vector<double> expected = AllScores(Read(dir_ / stored));
    ASSERT_FALSE(expected.empty());
    ExpectClose(AllScores(Succeed({"predict", model, rows})), expected, 0, tolerance);
  }
};

TEST_F(StoredSample, ARunOfTwoServersOpensAndResumes) {
  Copy("v1");
  ExpectScores("model", "scores.txt", 1e-6);
  ExpectScores(Export("run"), "scores.txt", 1e-6);
  // Training on shows that the optimizers' state and the position in the data have survived too.
  Train("run");
  ExpectScores(Export("run"), "final-scores.txt", 1e-5);
}

TEST_F(StoredSample, AnOnlineRunKeepsItsVersionsAndSkips) {
  Copy("v1/online");
  const std::string rows = "logs/20260101/0000/part.csv";
  ExpectScores("run/exports", "scores.txt", 1e-5, rows);
  ExpectScores("fp16", "fp16-scores.txt", 1e-5, rows);
  ExpectScores("int8", "int8-scores.txt", 1e-5, rows);
  EXPECT_GT(Inspect("run/exports").Number("tables.ids.deleted"), 0);
  Train("run");
  EXPECT_EQ(Versions("run"), "5b 6d 7b 8b");
  ExpectScores("run/exports", "final-scores.txt", 1e-5, rows);
}

TEST_F(StoredSample, AServerFollowsAnOnlineRunAcrossTheUpgrade) {
  Copy("v1/online");
  const std::string request = RowsAsJson(Read(dir_ / "logs/20260101/0000/part.csv"));
  ModelServer loaded(dir_.path(), "run", {"--no-map"});
  ModelServer mapped(dir_.path(), "run", {"--map"}, 8001);
  const auto expect_served = [&](const std::string& version, const std::string& scores) {
    for (ModelServer* server : {&loaded, &mapped}) {
      server->AwaitVersion(version);
      ExpectClose(server->Post("/predict", request).Scores(), AllScores(Read(dir_ / scores)), 0,
                  1e-5);
      EXPECT_EQ(server->Metric("psctl_serving_refused_updates_total"), 0);
    }
  };
  expect_served("6", "scores.txt");
  Train("run");
  expect_served("8", "final-scores.txt");
}

TEST_F(StoredSample, ACutWithSharedLayersResumesAndPublishesADelta) {
  Copy("v2/layers");
  const std::string rows = "rows.csv";
  ExpectScores("run/exports", "scores.txt", 1e-6, rows);
  ExpectScores(Export("run"), "scores.txt", 1e-6, rows);
  EXPECT_EQ(Inspect("run").Number("tables.ids.layers"), 3);
  const Outcome outcome = Run(TrainCommand("run"));
  EXPECT_THAT(outcome.err, HasSubstr("resuming from run/checkpoints/pass-00000002-step-"));
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("going back")));
  EXPECT_EQ(Versions("run"), "1b 2d 3d");
  ExpectScores("run/exports", "final-scores.txt", 1e-4, rows);
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("run"));
}

TEST_F(StoredSample, ARunWithFitsAGraphAHistoryAndSeveralTasksOpensAndResumes) {
  Copy("v2/graph");
  ExpectScores("model", "scores.txt", 1e-5);
  ExpectScores("run", "scores.txt", 1e-5);
  Train("run");
  ExpectScores("run", "final-scores.txt", 1e-4);
}

// Every cell here means something else to a new run.
TEST_F(StoredSample, ARunWithRawValuesKeepsItsMeaningAndHandsItOn) {
  Copy("v1/raw");
  ExpectScores("model", "scores.txt", 1e-6);
  ExpectScores("run", "scores.txt", 1e-6);
  Train("warm", {"train.init_from=run", "train.warmup_steps=1000000000000"});
  ExpectScores("warm", "scores.txt", 1e-5);
  Train("run");
  ExpectScores("run", "final-scores.txt", 1e-5);
  Train("run");
  ExpectFailure(TrainCommand("run", {"data.spelling=canonical"}), 2,
                {"data.spelling", "--migrate"});
  ExpectFailure(TrainCommand("new"), 1, {"data.encoding"});
  Train("old", {"data.spelling=exact", "features.1.transform=none", "train.cooldown=0",
                "train.calibrate=false"});
  ExpectScores("old", "final-scores.txt", 1e-5);
}

class StoredType : public StoredSample, public ::testing::WithParamInterface<std::string> {};

TEST_P(StoredType, OpensAndResumes) {
  Copy("v1/types");
  const std::string& type = GetParam();
  const std::string run = type + "/run";
  const bool publishes = Stat(dir_ / run + "/exports/00000001-base").exists();
  EXPECT_EQ(publishes, type == "wide_deep" || type == "dcn_v2");
  ExpectScores(type + "/model", type + "/scores.txt", 1e-6);
  ExpectScores(Export(run), type + "/scores.txt", 1e-6);
  if (publishes) ExpectScores(run + "/exports", type + "/scores.txt", 1e-6);

  Succeed({"train", type + "/job.toml", "--output", run});
  ExpectScores(Export(run), type + "/final-scores.txt", 1e-5);
  if (!publishes) return;
  EXPECT_EQ(Versions(run), "1b 2d 3d 4b 5d 6d");
  ExpectScores(run + "/exports", type + "/final-scores.txt", 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Release1, StoredType,
                         ::testing::Values("lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2"));

}  // namespace
}  // namespace psctl::test
