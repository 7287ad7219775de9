#include <filesystem>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/cluster.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

using ::testing::Not;

class WarmStart : public CommandLineTest {
 protected:
  void SetUp() override {
    Prepare(TwoPhaseJob(), 2000);
    Write(dir_ / "next.csv", ClickLog(1000, 2));
    Write(dir_ / "one.csv",
          "clicked,user,ad,site,tags,price,position\n1,newcomer,new,new,new,1,1\n");
  }

  static Settings From(const std::string& run, const std::string& data = "next.csv") {
    return {"train.init_from=" + run, "data.train=" + data};
  }

  // Trains on one row of new ids, at rates so low that the result is what the job started with.
  // Returns what it said.
  std::string StartOnly(const std::string& run, const std::string& from,
                        const Settings& settings = {}) {
    const Outcome outcome = Run(TrainCommand(
        run, From(from, "one.csv") + settings + Settings{"train.warmup_steps=1000000000000"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::string said;
    for (const std::string_view line : Lines(outcome.err)) said.append(WithoutStamp(line)) += '\n';
    return said;
  }

  // Without the rows of one.csv.
  TableValues RowsTaken(const std::string& run) {
    TableValues rows = SavedRows(dir_ / run);
    rows.erase(KeyOf("user", "newcomer"));
    for (const char* column : {"ad", "site", "tags"}) rows.erase(KeyOf(column, "new"));
    return rows;
  }

  std::vector<double> Scores(const std::string& run, const std::string& phase = "join") {
    return Predict(Export(run, {"--phase", phase}), "next.csv");
  }
};

TEST_F(WarmStart, OldAndNewKeysAreBothPresent) {
  Write(dir_ / "train.csv", ClickLog(8000, 1));
  Train("old", {"cluster.servers=3"});
  Train("new", From("old") + Settings{"cluster.servers=2"});
  Train("cold", {"data.train=next.csv"});
  TableValues old = SavedRows(dir_ / "old");
  TableValues cold = SavedRows(dir_ / "cold");
  const TableValues both = SavedRows(dir_ / "new");
  size_t untouched = 0;
  for (const auto& [key, row] : both) {
    const double shows = (old.contains(key) ? old[key]["show"][0] : 0) +
                         (cold.contains(key) ? cold[key]["show"][0] : 0);
    EXPECT_EQ(row.at("show")[0], shows);
    if (cold.contains(key)) continue;
    EXPECT_EQ(row, old.at(key));
    ++untouched;
  }
  EXPECT_GT(untouched, 100U);
  EXPECT_GT(both.size(), old.size() + 10);
  EXPECT_EQ(both.size(), untouched + cold.size());
  EXPECT_GT(Reports("new", "train", "join")[0].Number("auc"),
            Reports("cold", "train", "join")[0].Number("auc") + 0.05);
  EXPECT_EQ(Inspect("new").Number("examples"), 1000);
}

TEST_F(WarmStart, EachBadLoadNamesTheFileOrSettingAndCostsNothing) {
  Train("old", {"cluster.servers=2"});
  Train("new");
  const Tree before = ReadTree(dir_ / "new");
  const auto expect = [&](const Settings& settings, int status, const Words& parts) {
    Words train = TrainCommand("new", From("old") + settings);
    train.push_back("--restart");
    ExpectFailure(train, status, parts + Words{"train.init_from"});
    train.erase(train.begin() + 2, train.begin() + 4);
    train.pop_back();
    train[0] = "check";
    ExpectFailure(train, status, parts);
  };
  const std::string checkpoint = dir_ / Inspect("old").Text("checkpoint");
  Random random(1);
  for (auto [name, bytes] : ReadTree(checkpoint)) {
    const std::string path = fmt::format("{}/{}", checkpoint, name);
    ASSERT_OK(Disk().Remove(path));
    expect({}, 1, {name, "missing"});
    std::string flipped = bytes;
    flipped[random.Below(bytes.size())] ^= 0x10;
    Write(path, flipped);
    expect({}, 1, {name});
    Write(path, bytes);
  }
  expect({"tables.ids.dim=5"}, 2, {"tables.ids.dim is 5, but the checkpoint has 4"});
  expect({"features.1.id_space=x", "features.2.id_space=x"}, 2,
         {"no feature would find", "\"user\" are hashed in id space \"x\""});
  expect({"train.init_from=nowhere"}, 2, {"nowhere: no such directory"});
  expect({"train.init_from=" + Export("old")}, 2, {"an exported model"});
  expect({"tables.ids.accessor.plugin=" + TestPlugin("probe1"), "phases.join.counts=false"}, 2,
         {"\"probe\" cannot take over from \"ctr\"", "\"vector\""});
  EXPECT_EQ(ReadTree(dir_ / "new"), before);
}

TEST_F(WarmStart, ARunCannotReplaceItsOrigin) {
  Train("old");
  const Tree before = ReadTree(dir_ / "old");
  for (const std::string& from :
       {std::string("old"), std::string("./old/"), Inspect("old").Text("checkpoint")}) {
    ExpectFailure(TrainCommand("old", From(from)) + Words{"--restart"}, 2,
                  {"cannot start from itself"});
  }
  EXPECT_EQ(ReadTree(dir_ / "old"), before);
}

TEST_F(WarmStart, ResumesExactlyOnceItsOriginIsGone) {
  const Settings days = {"train.passes_per_day=1", "tables.ids.accessor.admit_probability=0.5"};
  Train("old", days);
  Train("unbroken", From("old") + days);
  Train("run", From("old") + days + Settings{"train.max_passes=1"});
  EXPECT_THAT(Run(TrainCommand("unbroken", From("run") + days)).err,
              HasSubstr("to begin again from"));
  ExpectFailure(TrainCommand("old", days + Settings{"train.init_from=run"}), 2,
                {"began without it"});
  std::filesystem::remove_all(dir_ / "old");
  Train("run", From("old") + days);
  EXPECT_EQ(CheckpointFiles("run"), CheckpointFiles("unbroken"));
  EXPECT_EQ(Inspect("run").Number("days"), 4 + 2);
}

TEST_F(WarmStart, PluginsSeeStepsAndDaysGoOn) {
  const Settings plugin = {"tables.ids.accessor.plugin=" + TestPlugin("frozen_accessor"),
                           "train.passes_per_day=1"};
  Train("first", plugin);
  StartOnly("second", "first", plugin);
  StartOnly("third", "second", plugin + Settings{"train.allow_label_leak=true"});
  const std::vector<double> records =
      SavedRows(dir_ / "third")[KeyOf("user", "newcomer")]["records"];
  EXPECT_EQ(records.at(2), Inspect("first").Number("steps") + 2 + 2);
  EXPECT_EQ(records.at(3), 4 + 1);
}

TEST_F(WarmStart, OptimizersSeeTheSameStepsAndDaysInEveryMode) {
  Prepare(OnePhaseJob(), 2000);
  const Settings job = {"train.workers=1", "train.batch_size=100", "train.passes_per_day=2"};
  Train("first", job);
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    const Settings more = {
        "train.init_from=first", "train.mode=" + mode,
        "phases.train.optimizer={plugin='" + TestPlugin("calendar") + "', fail_on_day=3}"};
    EXPECT_THAT(Run(TrainCommand(mode, job + more)).err, HasSubstr("day 3, step 31.")) << mode;
  }
}

TEST_F(WarmStart, EveryTypeOfNetScoresAsBeforeWithFeaturesAddedAndMoved) {
  const std::string dense = "{columns = ['price'], kind = 'dense', transform = 'log1p'}";
  const Settings fewer = {"features=[" + dense + ", {columns = ['user', 'ad'], kind = 'sparse'}]"};
  const Settings more = {
      "features=[{columns = ['position'], kind = 'dense', bins = 0}, {columns = ['site', 'ad', "
      "'user'], kind "
      "= 'sparse'}, " +
      dense + "]"};
  for (const std::string model :
       {"type='lr'", "type='fm'", "type='dnn'", "type='dnn', hidden=[]", "type='wide_deep'",
        "type='deepfm'", "type='dcn_v2'", "type='dcn_v2', cross_rank=3"}) {
    SCOPED_TRACE(model);
    const Settings nets = {"phases.join.model={" + model + "}",
                           "phases.update.model={" + model + "}"};
    Train("old", fewer + nets);
    const std::string said = StartOnly("new", "old", more + nets);
    EXPECT_THAT(said, HasSubstr("net join: every layer; new inputs: position, site\n"));
    // The one row has moved data_norm's statistics a little.
    ExpectClose(Scores("new"), Scores("old"), 0, 2e-3);
    ExpectClose(Scores("new", "update"), Scores("old", "update"), 0, 1e-6);
    for (const char* run : {"old", "new"}) std::filesystem::remove_all(dir_ / run);
  }
}

TEST_F(WarmStart, ADroppedFeatureCountsAsEmpty) {
  Train("old");
  EXPECT_THAT(StartOnly("new", "old", {"features.1.columns=['user', 'site']"}),
              HasSubstr("net update: every layer; dropped inputs: ad\n"));
  const std::vector<double> scores = Scores("new", "update");
  SucceedInShell("sed -i 's/,ad[0-9]\\+,/,,/' next.csv");
  ExpectClose(scores, Scores("old", "update"), 0, 1e-6);
}

TEST_F(WarmStart, NewFeaturesLearn) {
  const Settings test = {"data.eval=test.csv", "train.served_phase=update"};
  Write(dir_ / "test.csv", ClickLog(2000, 3));
  Write(dir_ / "next.csv", ClickLog(6000, 2));
  Train("old", {"features.1.columns=['user']"});
  Train("same", From("old") + test + Settings{"features.1.columns=['user']"});
  Train("more", From("old") + test);
  EXPECT_GT(Reports("more", "eval")[0].Number("auc"),
            Reports("same", "eval")[0].Number("auc") + 0.05);
}

TEST_F(WarmStart, SaysWhatFits) {
  Train("old");
  int runs = 0;
  for (const auto& [settings, line] : std::vector<std::pair<Settings, std::string>>{
           {{"phases.join.model.hidden=[48, 9]"},
            "net join: the layers that fit; new tensors: hidden.1.weights, hidden.1.bias, "
            "output.weights, output.bias\n"},
           {{"phases.join.model.hidden=[47, 8]"}, "net join: starts anew, because no layer fits\n"},
           {{"phases.join.model.type=deepfm"},
            "net join: the layers that fit; new tensors: linear.weights; a linear or pair term is "
            "added or dropped, so the scores change\n"},
           {{"phases.join.data_norm=false"},
            "net join: starts anew, because the earlier net had data_norm\n"},
           {{"phases.update.name=other"}, "net other: starts anew\n  net update: left behind\n"},
           {{"phases.join.counts=false"}, "net join: every layer; dropped inputs: counts\n"},
           {{"tables.ids.accessor.plugin=bf16"}, "net join: every layer\n"},
           {{"tables.ids.accessor.plugin=" + TestPlugin("helper1")},
            "every layer; new inputs: counts; dropped inputs: counts\n"},
           {{"features.2.id_space=x"}, "so that feature will not find its rows\n"},
           {{"features.2.pooling=sum"}, "new inputs: tags; dropped inputs: tags\n"},
           {{"tables={renamed={dim=4}}"}, "table renamed, which was ids: "},
           {{"tables.tags.dim=2", "features.1.table=ids", "features.2.table=tags"},
            "table tags: starts anew\n"}}) {
    EXPECT_THAT(StartOnly(fmt::format("run{}", ++runs), "old", settings), HasSubstr(line));
  }
  ExpectFailure(
      TrainCommand("none", From("old") + Settings{"tables={a={}, b={}}", "features.1.table=a",
                                                  "features.2.table=b"}),
      2, {"matched by name", ": ids"});
  ExpectFailure(TrainCommand("again", From("old", "train.csv")), 2,
                {"train.csv, so the counts that a net reads would hold its own labels"});
  Train("again", From("old", "train.csv") + Settings{"train.allow_label_leak=true"});
  EXPECT_THAT(Run(TrainCommand("fine", From("old"))).err, Not(HasSubstr("warning")));
}

TEST_F(WarmStart, AnAddedHeadLeavesTheOthersAsTheyWere) {
  Write(dir_ / "job.toml", Replaced(OnePhaseJob(), "label = \"clicked\"\n", ""));
  Write(dir_ / "one.csv", ClickLog(0, 1, true) + "1,1,newcomer,new,new,new,1,1\n");
  const std::string click = "{label = 'clicked', hidden = [5]}";
  Train("old", {"heads=[" + click + "]"});
  StartOnly("new", "old", {"heads=[" + click + ", {label = 'converted'}]"});
  SucceedInShell("psctl predict " + Export("new") +
                 " next.csv | tail -n +2 | cut -d, -f1 > scores");
  const std::string text = Read(dir_ / "scores");
  std::vector<double> scores;
  for (const std::string_view line : Lines(text)) scores.push_back(std::stod(std::string(line)));
  ExpectClose(scores, Scores("old", "train"), 0, 1e-6);
}

TEST_F(WarmStart, HeadsKeepTheirScoresInAnotherOrder) {
  Write(dir_ / "job.toml", Replaced(TwoPhaseJob(), "label = \"clicked\"\n", ""));
  Write(dir_ / "train.csv", ClickLog(3000, 1, true));
  Write(dir_ / "one.csv", ClickLog(0, 1, true) + "1,1,newcomer,new,new,new,1,1\n");
  const auto scores = [this](const std::string& run, const std::string& phase, int column) {
    const std::string text =
        SucceedInShell(fmt::format("psctl predict {} next.csv | tail -n +2 | cut -d, -f{}",
                                   Export(run, {"--phase", phase}), column));
    std::vector<double> values;
    for (const std::string_view line : Lines(text)) values.push_back(std::stod(std::string(line)));
    return values;
  };
  int runs = 0;
  for (const auto& [join, update] : std::vector<std::pair<std::string, std::string>>{
           {"{type='deepfm', hidden=[8]}", "{type='dcn_v2', hidden=[8]}"},
           {"{type='dnn', hidden=[8]}", "{type='wide_deep', hidden=[8]}"},
           {"{type='fm'}", "{type='dnn', hidden=[8]}"},
           {"{type='deepfm', hidden=[8]}", "{type='fm'}"}}) {
    SCOPED_TRACE(join + update);
    const std::string old = fmt::format("old{}", ++runs);
    const std::string now = fmt::format("new{}", runs);
    const Settings nets = {"phases.0.model=" + join, "phases.1.model=" + update,
                           "phases.0.optimizer.learning_rate=0.01",
                           "phases.1.optimizer.learning_rate=0.01"};
    Train(old, nets + Settings{"heads=[{label='clicked'}, {label='converted'}]"});
    const std::string said =
        StartOnly(now, old, nets + Settings{"heads=[{label='converted'}, {label='clicked'}]"});
    EXPECT_THAT(said, HasSubstr("net join: every layer\n"));
    EXPECT_THAT(said, HasSubstr("the rows take the scale of head converted"));
    // The one row moves the statistics of join's data_norm, whatever the rate.
    ExpectClose(scores(now, "join", 1), scores(old, "join", 2), 0, 1e-4);
    ExpectClose(scores(now, "join", 2), scores(old, "join", 1), 0, 1e-4);
    ExpectClose(scores(now, "update", 2), scores(old, "update", 1), 0, 1e-5);
    // The rows can take only one of two phases' scales.
    if (runs == 4) {
      EXPECT_THAT(said, HasSubstr("net update: every layer; but head converted is now the first"));
    } else {
      EXPECT_THAT(said, HasSubstr("net update: every layer\n"));
      ExpectClose(scores(now, "update", 1), scores(old, "update", 2), 0, 1e-5);
    }
  }
}

TEST_F(WarmStart, AnotherOptimizerKeepsTheWeightsAndStartsItsState) {
  Train("old", {"tables.ids.accessor.embedx_threshold=1"});
  const std::string said = StartOnly("new", "old",
                                     {"tables.ids.optimizer.plugin=shared_adam",
                                      "tables.ids.scalar_optimizer.plugin=rowwise_adagrad"});
  EXPECT_THAT(said, HasSubstr("keys; new fields: vector_state\n"));
  TableValues expected = SavedRows(dir_ / "old");
  for (auto& [key, row] : expected) {
    if (row.contains("vector")) row["vector_state"] = {0, 0, 0.9F, 0.999F};
  }
  EXPECT_EQ(RowsTaken("new"), expected);
}

TEST_F(WarmStart, AnotherAccessorTakesTheFieldsThatItHas) {
  Train("old", {"tables.ids.accessor.embedx_threshold=1"});
  EXPECT_THAT(StartOnly("new", "old", {"tables.ids.accessor.plugin=bf16"}),
              HasSubstr("keys; dropped: delta_score, unseen_days, feature\n"));
  TableValues old = SavedRows(dir_ / "old");
  TableValues rows = RowsTaken("new");
  ASSERT_EQ(rows.size(), old.size());
  for (auto& [key, row] : rows) {
    ExpectClose(row["vector"], old[key]["vector"], 1.0 / 256, 0);
    for (const char* field : {"show", "click", "weight", "weight_state", "vector_state"}) {
      EXPECT_EQ(row[field], old[key][field]);
    }
  }
}

TEST_F(WarmStart, AnAccessorUpgradesItsOlderRows) {
  Train("old", {"tables.ids.accessor.plugin=" + TestPlugin("helper1")});
  const Settings newer = {"tables.ids.accessor.plugin=" + TestPlugin("helper2")};
  ExpectFailure(
      TrainCommand("new", From("old") + newer + Settings{"tables.ids.optimizer.plugin=sgd"}), 2,
      {"only with the same optimizers"});
  ExpectFailure(
      TrainCommand("new", From("old") + newer + Settings{"tables.ids.accessor.column=price"}), 2,
      {"tables.ids.accessor.column"});
  EXPECT_THAT(StartOnly("new", "old", newer), HasSubstr("keys, upgraded from layout 1\n"));
  TableValues expected = SavedRows(dir_ / "old");
  for (auto& [key, row] : expected) row["upgraded_from"] = {1};
  EXPECT_EQ(RowsTaken("new"), expected);
}

}  // namespace
}  // namespace psctl::test
