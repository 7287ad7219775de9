// Nets that users compose of blocks.
#include "engine/base/text.h"
#include "engine/checkpoint/stored_files.h"
#include "engine/model/net_graph.h"
#include "engine/saved_model/model_format.h"
#include "tests/support/click_log.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

constexpr const char* kDeepFmLayers = R"([
  {block = "linear", features = "all"},
  {block = "pairs", features = "sparse"},
  {name = "hidden", block = "mlp", features = "all", hidden = [16, 8], dropout = 0.25},
  {block = "head", inputs = ["hidden", "linear", "pairs"]}])";

constexpr const char* kTowerLayers = R"([
  {name = "left", block = "mlp", features = ["user", "site"], hidden = [8]},
  {name = "right", block = "project", features = ["ad", "price"], width = 8},
  {block = "dot", inputs = ["left", "right"]},
  {name = "top", block = "mlp", inputs = ["dot", "left", "right"], hidden = [12]}])";

std::string Layers(const std::string& phase, const std::string& layers) {
  return fmt::format("phases.{}.model={{layers={}}}", phase, layers);
}

class ComposedNet : public RankTest {
 protected:
  void SetUp() override { Prepare(OnePhaseJob(), 2000); }

  // Lines 7 and on of the job are `layers`.
  void WriteLayers(const std::string& layers) {
    Write(dir_ / "job.toml", R"(data = {label = "clicked", train = "train.csv"}
      features = [{columns = ["user", "ad"], kind = "sparse", table = "ids"},
                  {columns = "site", kind = "sparse", table = "flat"},
                  {columns = "price", kind = "dense"}]
      tables = {ids.dim = 4, flat.dim = 0}
      phases = [{model.layers = [
)" + layers + "\n]}]\n");
  }
};

TEST_F(ComposedNet, TheModelTypesByHandGiveTheSameBits) {
  const std::string dcn = R"([{block = "cross", features = "all", cross_rank = 3},
                              {name = "hidden", block = "mlp", inputs = ["cross"]}])";
  int runs = 0;
  for (const auto& [type, layers] : std::vector<std::pair<std::string, std::string>>{
           {"type='deepfm', hidden=[16, 8], dropout=0.25", kDeepFmLayers},
           {"type='dcn_v2', cross_rank=3", dcn},
           {"type='lr'", "[{block = 'linear', features = 'all'}]"}}) {
    SCOPED_TRACE(type);
    const Settings all = {"tables={}", "phases.train.data_norm=true"};
    const std::string run = std::to_string(++runs);
    Train("type" + run, all + Settings{"phases.train.model={" + type + "}"});
    Train("hand" + run, all + Settings{Layers("train", layers)});
    EXPECT_TRUE(CheckpointFiles("type" + run) == CheckpointFiles("hand" + run));
  }
}

TEST_F(ComposedNet, TheOrderOfTheLayersInTheFileIsFree) {
  Train("forward", {Layers("train",
                           "[{name='a', block='mlp', features='all'},"
                           " {name='b', block='mlp', inputs='a'}]")});
  Train("backward", {Layers("train",
                            "[{name='b', block='mlp', inputs='a'},"
                            " {name='a', block='mlp', features='all'}]")});
  EXPECT_TRUE(CheckpointFiles("forward") == CheckpointFiles("backward"));
}

TEST_F(ComposedNet, FaultsNameTheirLineAndCause) {
  const std::string mlp = "{name='a', block='mlp', features='all'},\n";
  for (const auto& [layers, parts] : std::vector<std::pair<std::string, Words>>{
           {"{name='a', block='mlp', inputs='c'},\n{name='b', block='mlp', inputs='a'},\n"
            "{name='c', block='mlp', inputs='b'}",
            {"job.toml:7: phases.train.model.layers.a.inputs", "a reads c reads b reads a"}},
           {"{block='mlp', inputs='mlp'}", {":7:", "cycle: mlp reads mlp"}},
           {"{name='deep', block='mlp', features='all'},\n{block='head', inputs='depe'}",
            {":8:", "no layer is named \"depe\"", "deep"}},
           {"{block='mlp', inputs='user'}", {":7:", "a feature goes in features"}},
           {mlp + "{block='mlp', features='a'}", {":8:", "a layer goes in inputs"}},
           {"{block='mlp', features='usr'}", {":7:", "no feature is named \"usr\"", "user"}},
           {mlp + "{block='add', inputs='a', features='user'}",
            {"job.toml:8: phases.train.model.layers.add.inputs",
             "feature \"user\" has 4 numbers and layer \"a\" has 32"}},
           {"{block='dot', features=['user', 'site']}", {":7:", "\"site\" has no vector"}},
           {"{block='dot', features='user'}", {":7:", "at least two"}},
           {"{block='pairs', features='site'}", {":7:", "a dim above 0"}},
           {mlp + "{block='linear', inputs='a'}", {":8:", "reads only features"}},
           {mlp + "{block='mlp', features='all'}", {":7:", "nothing reads this layer"}},
           {mlp + mlp, {":8:", "two layers are named \"a\""}},
           {"{block='mlp'}", {":7:", "say what this layer reads"}},
           {"{block='crosss', features='all', cross_layers=1}",
            {":7:", "expected one of mlp, project, cross"}},
           {"{type='mlp', features='all'}", {":7:", "block: this setting is required"}},
           {"{block='mlp', features='all', hiden=[3]}", {":7:", "unknown setting", "hidden"}},
           {"{block='mlp', features='all', hidden=[]}", {":7:", "at least one width"}},
           {"{block='project', features='all'}", {":7:", "width: this setting is required"}},
           {"{name='output', block='project', features='all', width=2}", {"\"output.weights\""}},
           {"{block='head', features='all', heads='clikced'}", {":7:", "no head is named"}},
           {"{block='head', features='all'},\n{name='b', block='head', features='all'}",
            {":8:", "given its input twice"}},
           {"{block='head', features='all'},\n{block='mlp', inputs='head'}",
            {":8:", "no layer can read"}},
           {"{block='mlp', features='all', split=['rows', 'none']}", {":7:", "collective"}},
           {"{block='mlp', features='all', hidden=[70000, 70000]}", {"weights", "the limit is"}},
           {"{block='mlp', features='all', hidden=[8, 1]}", {":7:", "a single ReLU unit"}},
           {"{block='mlp', features='all', activation='none'}", {":7:", "the block project"}},
           {"{block='linear', features='all', width=3}", {":7:", "the block project"}},
           {"{block='head', features='all', hidden=[3]}", {":7:", "[[heads]]"}},
           {"", {"1 to 256 layers"}}}) {
    SCOPED_TRACE(layers);
    WriteLayers(layers);
    ExpectFailure({"check", "job.toml"}, 2, parts);
    ExpectFailure(TrainCommand("run"), 2, parts);
  }
  EXPECT_FALSE(Stat(dir_ / "run").exists());
  WriteLayers(mlp);
  ExpectFailure(TrainCommand("run", {"phases.train.model.type=dnn"}), 2, {"but not both"});
  ExpectFailure(TrainCommand("run", {"phases.train.model.hidden=[3]"}), 2, {"each layer has its"});
}

TEST_F(ComposedNet, WrongHeadersGetAdviceThatWorks) {
  const std::string start =
      "data.label = 'y'\nfeatures = [{columns = 'a', kind = 'sparse'}]\n[[phases]]\n";
  Write(dir_ / "job.toml", start + "[phases.model.layers]\nblock = 'mlp'\n");
  ExpectFailure({"check", "job.toml"}, 2, {"write [[phases.model.layers]] above each"});
  Write(dir_ / "job.toml", start + "model = {type = 'dnn'}\n[[phases.model.layers]]\n");
  ExpectFailure({"check", "job.toml"}, 2, {":5:", "remove the earlier line"});
}

TEST_F(ComposedNet, AColumnCannotTakeOverAWordForAllFeatures) {
  const auto width = [](const std::string& features) {
    const Job job = Must(ParseJob(
        "data.label = 'y'\nfeatures = [{columns = ['all', 'b'], kind = 'sparse'}]\nphases = [{}]",
        {Layers("train", "[{block='project', width=1, features='" + features + "'}]")}));
    return Must(ScoringGraph(job, 0)).shape.tensors[0].rows;
  };
  EXPECT_EQ(width("all"), 18);
  EXPECT_EQ(width("column:all"), 9);
}

TEST_F(ComposedNet, VectorsThatAreMultipliedStartLargerUnlessTheJobSaysOtherwise) {
  const auto range = [](const std::string& layers, const Settings& more) {
    const Job job = Must(ParseJob(OnePhaseJob(), Settings{Layers("train", layers)} + more));
    return job.resolved.Find("tables")
        ->Find("ids")
        ->Find("accessor")
        ->Find("initial_range")
        ->number;
  };
  const std::string dot = "[{block='dot', features='sparse'}]";
  EXPECT_EQ(range(dot, {}), 0.03);
  EXPECT_EQ(range(dot, {"tables.ids.accessor.initial_range=0.5"}), 0.5);
  EXPECT_EQ(range(kTowerLayers, {}), 1e-4);
}

TEST_F(ComposedNet, ANetThatGivesEveryRowOneScoreGetsAWarning) {
  Write(dir_ / "test.csv", ClickLog(1000, 2));
  const auto warnings = [&](const std::string& run, const std::string& layers) {
    return Run(TrainCommand(run, {Layers("train", layers), "data.eval=test.csv"})).err;
  };
  EXPECT_THAT(warnings("lone", "[{block='pairs', features='user'}]"), HasSubstr("learnt nothing"));
  EXPECT_THAT(warnings("towers", kTowerLayers), ::testing::Not(HasSubstr("learnt nothing")));
}

TEST_F(ComposedNet, AValueThatDoublesAtEachLayerIsRefusedWithoutBeingAllocated) {
  std::string layers = "{name='c0', block='concat', features='all'},";
  for (int i = 1; i < 100; ++i) {
    layers +=
        fmt::format("{{name='c{}', block='concat', inputs=['c{}', 'c{}']}},\n", i, i - 1, i - 1);
  }
  WriteLayers(layers);
  ExpectFailure({"check", "job.toml"}, 2, {"the limit is"});
}

TEST_F(ComposedNet, CheckAndInspectPrintTheGraph) {
  const std::string table = R"(
node  op           inputs         shape    weights  name
   0  pool                           22
   1  select       0                 10             left
   2  linear       1                  8         88  left.0
   3  relu         2                  8             left
   4  select       0                  6             right
   5  linear       4                  8         56  right
   6  concat       3 5            2 x 8             dot
   7  dot          6 6            2 x 2             dot
   8  select       7                  1             dot
   9  concat       8 3 5             17             top
  10  linear       9                 12        216  top.0
  11  relu         10                12             top
  12  linear       11                 1         13  output
)";
  const Outcome checked = Run({"check", "job.toml", "--set", Layers("train", kTowerLayers)});
  EXPECT_THAT(checked.out, HasSubstr("net train: composed, 373 weights" + table));
  EXPECT_THAT(checked.err, HasSubstr("no layer reads tags, position; "));
  Train("run", {Layers("train", kTowerLayers)});
  for (const std::string& path : {std::string("run"), Export("run")}) {
    const std::string printed = Succeed({"inspect", path});
    for (const std::string_view line : Lines(table)) EXPECT_THAT(printed, HasSubstr(line));
    EXPECT_EQ(Inspect(path).Number("phases.train.graph.10.weights"), 216);
  }
}

TEST_F(ComposedNet, AColumnStandsForItsBinAndALayerIsSetByItsName) {
  WriteLayers("{block='mlp', features='price'}");
  const Fields report(Succeed(
      {"check", "job.toml", "--json", "--set", "phases.train.model.layers.mlp.hidden=[3]"}));
  // The number, and its bin's scalar and vector.
  EXPECT_EQ(report.Number("nets.train.graph.1.shape.0"), 1 + 1 + 4);
  EXPECT_EQ(report.Number("nets.train.graph.2.shape.0"), 3);
}

TEST_F(ComposedNet, ResumesBitForBitAndRefusesAnotherGraph) {
  const Settings net = {Layers("train", kDeepFmLayers)};
  Train("whole", net);
  Train("run", net + Settings{"train.max_passes=2"});
  ExpectFailure(
      TrainCommand("run", net + Settings{"phases.train.model.layers.pairs.features=user"}), 2,
      {"phases.train.model.layers.pairs.features is [\"user\"], but the checkpoint"});
  Train("run", net);
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("whole"));
  Train("calmer", net + Settings{"train.max_passes=2"});
  Train("calmer", net + Settings{"phases.train.model.layers.hidden.dropout=0"});
}

TEST_F(ComposedNet, LearnsInEveryModeAndInBothOfTwoPhases) {
  Prepare(TwoPhaseJob(), 12000);
  Write(dir_ / "test.csv", ClickLog(2000, 2));
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    Train(mode, {Layers("join", kTowerLayers), Layers("update", kDeepFmLayers),
                 "train.mode=" + mode, "data.eval=test.csv"});
    EXPECT_GT(Reports(mode, "eval").back().Number("auc"), 0.65) << mode;
  }
}

TEST_F(ComposedNet, SplitLayersOnThreeRanksGiveOneRanksModel) {
  const Settings net = {Layers("train", kTowerLayers), "phases.train.optimizer.plugin=sgd",
                        "tables.ids.optimizer.plugin=sgd", "train.max_passes=2"};
  TrainOnRanks(1, "one", net + Settings{"train.batch_size=48"});
  TrainOnRanks(3, "three",
               net + Settings{"train.batch_size=16", "phases.train.model.layers.left.split=columns",
                              "phases.train.model.layers.top.split=rows"});
  ExpectSameModel("three", "one", {"train"});
}

TEST_F(ComposedNet, AWarmStartMatchesLayersByNameAndTheirInputsByMeaning) {
  Write(dir_ / "one.csv", "clicked,user,ad,site,tags,price,position\n1,new,new,new,new,1,1\n");
  const auto start = [&](const std::string& run, const std::string& from, const Settings& net) {
    return Run(TrainCommand(run, net + Settings{"train.init_from=" + from, "data.train=one.csv",
                                                "train.warmup_steps=1000000000000"}))
        .err;
  };
  Train("type", {"phases.train.model={type='deepfm', hidden=[16, 8]}"});
  EXPECT_THAT(start("hand", "type", {Layers("train", kDeepFmLayers)}),
              HasSubstr("net train: every layer\n"));
  ExpectClose(Predict("hand"), Predict("type"), 0, 1e-6);

  // A tower gains an input, and the top layer gains a tower and has its inputs in another order.
  Train("towers", {Layers("train", kTowerLayers)});
  const std::string grown = R"([
    {name = "left", block = "mlp", features = ["user", "site", "position"], hidden = [8]},
    {name = "right", block = "project", features = ["ad", "price"], width = 8},
    {name = "third", block = "mlp", features = "tags", hidden = [8]},
    {block = "dot", inputs = ["right", "third", "left"]},
    {name = "top", block = "mlp", inputs = ["right", "third", "left", "dot"], hidden = [12]}])";
  EXPECT_THAT(start("grown", "towers", {Layers("train", grown)}),
              HasSubstr("the layers that fit; new tensors: third.0.weights, third.0.bias\n"));
  ExpectClose(Predict("grown"), Predict("towers"), 0, 1e-6);

  // Here the embedding has been trained, so the layer must not start to read it at once.
  const Settings wider = {Layers("train", kTowerLayers),
                          "phases.train.model.layers.left.features=['user', 'site', 'ad']"};
  start("wider", "towers", wider);
  ExpectClose(Predict("wider"), Predict("towers"), 0, 1e-6);
}

TEST_F(ComposedNet, AModelIsScoredByItsStoredGraph) {
  Train("run", {Layers("train", kTowerLayers)});
  const std::string model = Export("run");
  const std::vector<double> before = Predict(model);
  const proto::ModelManifest original = Must(StoredModel::Open(Disk(), dir_ / model)).manifest;
  const auto edit = [&](const std::string& from, const std::string& to) {
    proto::ModelManifest manifest = original;
    std::string& graph = *manifest.mutable_graph();
    graph.replace(graph.find(from), from.size(), to);
    ASSERT_OK(WriteMessageFile(Disk(), dir_ / (model + "/MODEL"), kModelManifestFile, manifest));
  };
  edit("\"relu\"", "\"tanh\"");
  EXPECT_NE(Predict(model), before);
  edit("op = \"dot\"", "op = \"convolution\"");
  ExpectFailure({"predict", model, "train.csv"}, 1, {"this psctl has no op \"convolution\""});
}

}  // namespace
}  // namespace psctl::test
