// Through the binary: the nets with sequences, attention, experts and norms, in every mode.
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

constexpr const char* kHistoryJob = R"(
  data = {label = "y", train = "train.csv", eval = "test.csv"}
  features = [{columns = ["item", "shop"], kind = "sparse"},
              {columns = ["items", "shops"], kind = "sequence", separator = "|", target = ["item", "shop"]}]
  phases = [{model.type = "din"}]
  dump.eval = true
  train = {mode = "sync", batch_size = 32})";

// A user mostly takes an item of the same kind as the newest in their history. The older ones say
// nothing, so the order matters.
std::string HistoryLog(size_t rows, uint64_t seed) {
  Random random(seed);
  std::string text = "y,item,shop,items,shops,noise\n";
  for (size_t row = 0; row < rows; ++row) {
    std::vector<std::string> items;
    std::vector<std::string> shops;
    uint64_t newest = 0;
    for (size_t length = row % 50 == 0 ? 0 : 4 + random.Below(8); length > 0; --length) {
      items.push_back(fmt::format("i{}", newest = random.Below(24)));
      shops.push_back(random.Below(5) == 0 ? "" : fmt::format("s{}", newest % 5));
    }
    const uint64_t item = random.Below(24);
    const bool y = random.Uniform() < (item % 3 == newest % 3 ? 0.9 : 0.1);
    text += fmt::format("{:d},i{},s{},{},{},n{}\n", y, item, item % 5, Join(items, "|"),
                        Join(shops, "|"), random.Below(9));
  }
  return text;
}

class Presets : public RankTest {
 protected:
  void Open(size_t rows) {
    Write(dir_ / "job.toml", kHistoryJob);
    Write(dir_ / "train.csv", HistoryLog(rows, 1));
    Write(dir_ / "test.csv", HistoryLog(1000, 2));
  }

  double Evaluation(const std::string& run, const char* name = "auc") {
    return Reports(run, "eval").back().Number(name);
  }

  static Settings NewModels() {
    Settings models = {"phases.0.model={norm='layer', activation='prelu'}"};
    for (const char* type : {"din", "bst", "mmoe", "ple", "autoint", "finalmlp"}) {
      models.push_back(fmt::format("phases.0.model={{type='{}', dropout=0.2}}", type));
    }
    return models + Settings{"phases.0.model={type='ffm'}"};
  }
};

TEST_F(Presets, OnlyAttentionFindsTheNewestItem) {
  Open(30'000);
  for (const std::string type : {"din", "bst", "dnn"}) Train(type, {"phases.0.model.type=" + type});
  EXPECT_GT(Evaluation("din"), 0.85);
  EXPECT_GT(Evaluation("bst"), 0.85);
  EXPECT_LT(Evaluation("dnn"), 0.75);
}

TEST_F(Presets, ScoresAgreeForEmptyAndOverlongHistories) {
  Open(2000);
  std::string overlong = "i1";
  for (int i = 0; i < 500; ++i) overlong += fmt::format("|i{}", i % 30);
  const std::string test = "y,item,shop,items,shops\n0,i1,s1,,\n1,i2,s2," + overlong +
                           ",\n0,i2,s2,i17|i18|i19,\n1,new,,|new|i3,s1||s3\n";
  Write(dir_ / "test.csv", test);
  for (const std::string type : {"din", "bst"}) {
    Train(type, {"phases.0.model.type=" + type, "features.1.max_length=3"});
    const std::vector<double> scores = Predict(Export(type), "test.csv");
    EXPECT_NEAR(scores[1], scores[2], 1e-7);
    ExpectClose(DumpedScores(type), scores, 0, 1e-6);
    const ModelServer server(dir_.path(), Export(type));
    ExpectClose(server.Post("/predict", RowsAsJson(test)).Scores(), scores, 0, 1e-6);
    ExpectClose(server
                    .Post("/predict",
                          R"({"rows": [{"item": "i1", "shop": "s1", "items": [], "shops": []}]})")
                    .Scores(),
                {scores[0]}, 0, 1e-6);
    ExpectClose(server
                    .Post("/predict", R"({"rows": [{"item": "new", "shop": null,
                        "items": [null, "new", "i3"], "shops": ["s1", null, "s3"]}]})")
                    .Scores(),
                {scores[3]}, 0, 1e-6);
  }
}

TEST_F(Presets, WorkersRanksAndResumingChangeNothing) {
  Open(640);
  int runs = 0;
  for (const std::string& model : NewModels()) {
    SCOPED_TRACE(model);
    // Adam and AdaGrad would magnify rounding.
    const Settings common = {model, "train.pass_rows=320", "tables.ids.optimizer={plugin='sgd'}",
                             "phases.0.optimizer={plugin='sgd'}"};
    const auto train = [&](const Settings& settings) {
      const std::string run = fmt::format("run{}", ++runs);
      Train(run, common + settings);
      return DumpedScores(run);
    };
    const std::vector<double> alone = train({});
    ExpectClose(train({"train.workers=4", "train.batch_size=8", "cluster.servers=2"}), alone, 0,
                1e-5);
    ExpectClose(train({"train.mode=collective", "train.workers=2", "train.batch_size=16"}), alone,
                0, 1e-5);
    train({"train.max_passes=1"});
    --runs;
    EXPECT_EQ(train({}), alone);
  }
}

// Stale statistics would leave the evaluation far behind what training saw.
TEST_F(Presets, ABatchNormsStatisticsFollowTrainingInEveryMode) {
  Prepare(OnePhaseJob(), 20'000);
  Write(dir_ / "test.csv", ClickLog(4000, 2));
  Train("plain", {"data.eval=test.csv"});
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    Train(mode, {"phases.0.model={norm='batch', activation='dice'}", "data.eval=test.csv",
                 "train.mode=" + mode});
    EXPECT_LT(Evaluation(mode, "logloss"), Evaluation("plain", "logloss") + 0.015) << mode;
    EXPECT_NEAR(Evaluation(mode, "copc"), 1, 0.1) << mode;
  }
}

TEST_F(Presets, AWarmStartKeepsTheScores) {
  Open(2000);
  Write(dir_ / "one.csv", "y,item,shop,items,shops,noise\n1,new,new,new,new,new\n");
  int runs = 0;
  for (const std::string& model :
       NewModels() + Settings{"phases.0.model={type='din', norm='batch'}"}) {
    SCOPED_TRACE(model);
    const std::string old = fmt::format("old{}", ++runs);
    Train(old, {model});
    // One row at a rate near zero leaves the weights as they were taken over.
    const Outcome outcome = Run(TrainCommand(
        "new" + old, {model, "train.init_from=" + old, "data.train=one.csv",
                      "train.warmup_steps=1000000000000", "features.1.max_length=80"}));
    EXPECT_THAT(outcome.err, HasSubstr("every layer"));
    ExpectClose(DumpedScores("new" + old), DumpedScores(old), 0,
                model.ends_with("'batch'}") ? 0.01 : 1e-5);
  }
}

TEST_F(Presets, AnAddedFeatureKeepsWhatAttentionHasLearnt) {
  Open(30'000);
  Write(dir_ / "few.csv", HistoryLog(64, 3));
  const std::string model = "phases.0.model={type='din', norm='layer'}";
  Train("old", {model});
  Train("new", {model, "train.init_from=old", "data.train=few.csv",
                "features.0.columns=['noise', 'shop', 'item']"});
  // The rows have only two true rates, so the AUC would mostly measure the chance order within
  // each.
  EXPECT_LT(Evaluation("old", "logloss"), 0.35);
  EXPECT_NEAR(Evaluation("new", "logloss"), Evaluation("old", "logloss"), 0.005);
}

TEST_F(Presets, AWarmStartKeepsTheScoresOrSaysThatItCannot) {
  Open(2000);
  Write(dir_ / "one.csv", "y,item,shop,items,shops,noise\n1,new,new,new,new,new\n");
  for (const std::string type : {"din", "bst", "ffm"}) Train(type, {"phases.0.model.type=" + type});
  int runs = 0;
  const auto keeps = [&](const std::string& from, const std::string& type,
                         const Settings& changes) {
    const std::string run = fmt::format("run{}", ++runs);
    const Outcome outcome = Run(TrainCommand(
        run, changes + Settings{"phases.0.model.type=" + type, "train.init_from=" + from,
                                "data.train=one.csv", "train.warmup_steps=1000000000000"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    if (outcome.err.find("so the scores change") != std::string::npos) return false;
    ExpectClose(DumpedScores(run), DumpedScores(from), 0, 1e-5);
    return true;
  };
  EXPECT_TRUE(keeps("din", "bst", {}));
  EXPECT_FALSE(keeps("bst", "din", {}));
  EXPECT_TRUE(
      keeps("bst", "bst",
            {"features.1.columns=['shops', 'items']", "features.1.target=['shop', 'item']"}));
  EXPECT_FALSE(keeps("ffm", "ffm", {"features.0.columns=['shop', 'item']"}));
  EXPECT_FALSE(keeps("ffm", "ffm", {"features.0.columns=['noise', 'item', 'shop']"}));
}

TEST_F(Presets, CheckFindsSwappedTargets) {
  Open(2000);
  EXPECT_THAT(Run({"check", "job.toml"}).err, Not(HasSubstr("shares no ids")));
  EXPECT_THAT(Run({"check", "job.toml", "--set", "features.1.target=['shop', 'item']"}).err,
              HasSubstr("list \"items\" shares no ids with its target \"shop\""));
}

TEST_F(Presets, EachHeadHasItsOwnMixOfExperts) {
  Open(10);
  const std::string listing =
      Succeed({"check", "job.toml", "--set", "phases.0.model={type='ple'}", "--set",
               "data={train='train.csv'}", "--set", "dump={}", "--set",
               "heads=[{label='y'}, {name='b', label='noise', positive='n1'}]"});
  for (const char* name :
       {"experts.0.shared_gate", "experts.1.gate.y", "experts.1.gate.b", "experts.1.own.b.0.0"}) {
    EXPECT_THAT(listing, HasSubstr(name));
  }
  EXPECT_THAT(listing, Not(HasSubstr("experts.1.shared_gate")));
}

TEST_F(Presets, HeadsThatCannotLearnGetAWarning) {
  std::string text = "y,like,item\n";
  for (int row = 0; row < 900; ++row) {
    text += fmt::format("{},{},i{}\n", row % 2, row % 4 == 1 ? "1" : "", row % 7);
  }
  Write(dir_ / "train.csv", text);
  Write(dir_ / "job.toml", R"(
    data.train = "train.csv"
    heads = [{label = "y"}, {label = "like", given = "y"}]
    features = [{columns = "item", kind = "sparse"}]
    phases = [{model.type = "lr"}])");
  const std::string said = Run(TrainCommand("run")).err;
  EXPECT_THAT(said, HasSubstr("label \"like\" is never negative where \"y\" is positive"));
  EXPECT_THAT(said, HasSubstr("all heads of lr rank rows by one score"));
}

TEST_F(Presets, ANetThatLacksItsInputSaysSo) {
  Open(10);
  ExpectFailure(TrainCommand("run", {"features.1={columns='items', kind='sparse'}"}), 2,
                {"model.type", "kind = \"sequence\""});
  ExpectFailure(TrainCommand("run", {"phases.0.model={type='mmoe', levels=2}"}), 2,
                {"own_experts"});
}

TEST_F(Presets, InitProposesASequenceModel) {
  Open(30'000);
  Write(dir_ / "job.toml", Succeed({"init", "train.csv", "--label", "y"}));
  const Job job = Must(ParseJob(Read(dir_ / "job.toml")));
  ASSERT_EQ(job.sequences.size(), 1U);
  ASSERT_EQ(job.sequences[0].lists, 2U);
  const size_t first = job.sequences[0].first_slot;
  EXPECT_EQ(job.slots[job.slots[first].target.value_or(first)].name, "item");
  EXPECT_EQ(job.slots[job.slots[first + 1].target.value_or(first)].name, "shop");
  Train("run");
  EXPECT_GT(Fields(Succeed({"eval", "run", "test.csv", "--json"})).Number("auc"), 0.85);
}

TEST_F(Presets, InitFindsPaddingTimesAndAHistoryThatHoldsTheLabel) {
  Random random(1);
  std::string text = "y,item,a,b\n";
  for (int row = 0; row < 3000; ++row) {
    const uint64_t y = random.Below(2);
    const uint64_t item = 1 + random.Below(200);
    const uint64_t time = 1'700'000'000 + random.Below(1'000'000);
    text += fmt::format("{},{},\"[{}, {}, 0, 0]\",{}|{}|{}\n", y, item,
                        y != 0 ? item : 1 + random.Below(200), random.Below(200), time, time + 5,
                        time + 9);
  }
  Write(dir_ / "train.csv", text);
  const Outcome outcome = Run({"init", "train.csv", "--label", "y"});
  EXPECT_EQ(Must(ParseJob(outcome.out)).sequences.at(0).padding, "0");
  EXPECT_THAT(outcome.err, HasSubstr("left out \"b\": it is a list of times"));
  EXPECT_THAT(outcome.err, HasSubstr("\"a\" may give the label away"));
}

TEST_F(Presets, InitLeavesOutTheOwnerOfAHistory) {
  Random random(1);
  std::string text = "y,user,city,item,history\n";
  for (uint64_t row = 0; row < 6000; ++row) {
    const uint64_t user = row / 5;
    text += fmt::format("{},u{},c{},i{},i{}|i{}|i{}\n", random.Below(2), user, user % 30,
                        random.Below(90), user % 90, user / 90, Mix(user) % 90);
  }
  Write(dir_ / "train.csv", text);
  const Job job = Must(ParseJob(Succeed({"init", "train.csv", "--label", "y"})));
  Words names;
  for (const Slot& slot : job.slots) names.push_back(slot.name);
  EXPECT_EQ(names, (Words{"city", "item", "history"}));
}

TEST_F(Presets, InitHoldsNothingOutOfRowsThatRecur) {
  const std::string rows = HistoryLog(3000, 1);
  for (const bool twice : {false, true}) {
    Write(dir_ / "train.csv", rows + (twice ? rows.substr(rows.find('\n') + 1) : ""));
    const Job job = Must(ParseJob(Succeed({"init", "train.csv", "--label", "y"})));
    EXPECT_EQ(job.data.validation.has_value(), !twice);
    EXPECT_EQ(job.train.epochs == 1, twice);
  }
}

TEST_F(Presets, InitKeepsAListOfOtherNumbersAList) {
  Random random(1);
  std::string text = "y,user_id,genres\n";
  for (int row = 0; row < 3000; ++row) {
    text += fmt::format("{},{},{}|{}\n", random.Below(2), random.Below(500), random.Below(18),
                        random.Below(18));
  }
  Write(dir_ / "train.csv", text);
  EXPECT_THAT(Succeed({"init", "train.csv", "--label", "y"}), Not(HasSubstr("sequence")));
}

}  // namespace
}  // namespace psctl::test
