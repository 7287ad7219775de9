// The trainer, `psctl predict`, a server and a scorer of the text format give the same scores.
// tests/crosscheck/clients.py adds ONNX Runtime and real clients.
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

class Agreement : public CommandLineTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static std::vector<double> Numbers(std::span<const std::string_view> lines) {
    std::vector<double> numbers;
    for (const std::string_view line : lines) {
      for (const std::string_view cell : Split(line, ',')) {
        numbers.push_back(std::stod(std::string(cell)));
      }
    }
    return numbers;
  }

  // `cells` has the rows of `file` as CSV. Returns their scores.
  std::vector<double> ExpectAgreement(const std::string& run, const std::string& file,
                                      const std::string& cells) {
    const std::string model = Export(run);
    const std::string printed = Succeed({"predict", model, file});
    const std::vector<std::string_view> lines = Lines(printed);
    std::vector<double> scores = Numbers(std::span(lines).last(Lines(cells).size() - 1));
    ExpectClose(ModelServer(dir_.path(), model).Post("/predict", RowsAsJson(cells)).Scores(),
                scores, 0, 1e-6);
    Write(dir_ / "cells.csv", cells);
    const std::string text = SucceedInShell("/usr/bin/python3 -B '" PSCTL_SOURCE_DIR
                                            "/tests/crosscheck/text_scorer.py' " +
                                            Export(run, {"--format", "text"}) + " cells.csv");
    ExpectClose(Numbers(Lines(text)), scores, 0, 1e-6);
    return scores;
  }
};

TEST_P(Agreement, HoldsForOnePhaseAndForTwoWithEveryKindOfFeature) {
  const std::string test =
      ClickLog(200, 2, true) + "0,0,,,,,,\n0,0,new,ad1:2.5,site1.0,food:-1|food|new:0,-3,NA\n";
  Write(dir_ / "test.csv", test);
  Write(dir_ / "train.csv", ClickLog(3000, 1, true));
  Write(dir_ / "job.toml", OnePhaseJob());
  const std::string model = fmt::format("model={{type='{}'}}", GetParam());
  Train("one", SequenceFor(GetParam(), 2) +
                   Settings{"phases.train." + model, "data.eval=test.csv", "dump.eval=true"});
  ExpectClose(ExpectAgreement("one", "test.csv", test), DumpedScores("one"), 0, 1e-6);

  Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_feature.toml"));
  Settings settings = {"phases.join." + model};
  if (GetParam() == "dcn_v2") settings.emplace_back("phases.join.model.cross_rank=3");
  if (GetParam() != "lr" && GetParam() != "fm" && GetParam() != "ffm") {
    settings.emplace_back("heads.buy.hidden=[4]");
  }
  Train("two", settings);
  const std::vector<double> scores = ExpectAgreement("two", "test.csv", test);
  const std::string dump = Read(dir_ / "two/dumps/eval.pass-00000006.csv");
  const std::vector<std::string_view> lines = Lines(dump);
  const std::vector<double> dumped = Numbers(std::span(lines).subspan(1));
  ASSERT_EQ(dumped.size() / 5, scores.size() / 3);
  for (size_t i = 0; i < scores.size() / 3 * 2; ++i) {
    EXPECT_NEAR(scores[i / 2 * 3 + i % 2], dumped[i / 2 * 5 + 2 + i % 2 * 2], 1e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(EachType, Agreement,
                         ::testing::ValuesIn(BlockNames(Block::Kind::kModelType)));

TEST_F(Agreement, HoldsForANetWithEveryBlock) {
  const std::string test = ClickLog(200, 2, true) + "0,0,,,,,,\n";
  Write(dir_ / "test.csv", test);
  Write(dir_ / "train.csv", ClickLog(3000, 1, true));
  Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_feature.toml"));
  const std::string layers = EveryBlock();
  for (const std::string& block : BlockNames(Block::Kind::kLayer)) {
    EXPECT_THAT(layers, HasSubstr(fmt::format("block = \"{}\"", block)));
  }
  Train("run", {"phases.join.model.layers=" + layers, "heads.buy.hidden=[4]"});
  ExpectAgreement("run", "test.csv", test);
}

TEST_F(Agreement, HoldsForTheExampleOfAComposedNet) {
  const std::string test = ClickLog(200, 2);
  Write(dir_ / "test.csv", test);
  const std::string job = PSCTL_SOURCE_DIR "/configs/custom-net.toml";
  Succeed(
      {"train", job, "--output", "run", "--set", "data.eval=test.csv", "--set", "dump.eval=true"});
  ExpectClose(ExpectAgreement("run", "test.csv", test), DumpedScores("run"), 0, 1e-6);
}

TEST_F(Agreement, HoldsForFittedNumbersTimesListsAndEverySpelling) {
  Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/raw_values.toml"));
  Write(dir_ / "train.csv", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/raw_values.csv"));
  Train("run");
  const std::string text =
      SucceedInShell("/usr/bin/python3 -B '" PSCTL_SOURCE_DIR "/tests/crosscheck/text_scorer.py' " +
                     Export("run", {"--format", "text"}) + " train.csv");
  ExpectClose(Numbers(Lines(text)), Predict("run"), 0, 1e-6);
}

TEST_F(Agreement, HoldsForTheFormatsOfTokens) {
  Write(dir_ / "job.toml", R"(
    data = {format = "slot:id", label = "y", train = "rows"}
    features = [{columns = ["1", "2"], kind = "sparse", pooling = "mean"}, {columns = "d", kind = "dense", width = 2}]
    phases = [{model = {type = "deepfm"}}]
    train = {epochs = 20})");
  Write(dir_ / "rows", "y:1 d:0.5 d:2 1:7 1:0 1:18446744073709551615 2:8\ny:0 1:9\n");
  Train("paddle");
  const std::vector<double> scores =
      ExpectAgreement("paddle", "rows", "d,1,2\n0.5 2,7 0 -1,8\n,9,\n");
  const ModelServer server(dir_.path(), Export("paddle"), {}, 8001);
  ExpectClose(
      server.Post("/predict", R"({"rows": [{"d": [0.5, 2], "1": [7, -1], "2": 8}, {"1": 9}]})")
          .Scores(),
      scores, 0, 1e-6);
  EXPECT_THAT(server.Post("/predict", R"({"rows": [{"one": 9}]})").body,
              HasSubstr("rows[0]: no member is a column"));

  Write(dir_ / "rows", "1 |user ann:2 bob |n age:0.25\n-1 |user cy\n");
  Train("vw", {"data={format='vw', train='rows'}",
               "features=[{columns='user', kind='sparse'}, {columns='n', kind='dense'}, "
               "{columns='n', kind='sparse', buckets=[0.1]}]"});
  ExpectAgreement("vw", "rows", "user,n\nann:2 bob,age:0.25\ncy,\n");
}

}  // namespace
}  // namespace psctl::test
