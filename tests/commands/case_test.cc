// Small inputs of kinds that trip other tools up. Each folder of tests/cases has a job and its
// files.
#include <filesystem>

#include "engine/base/text.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::Not;

class Case : public CommandLineTest {
 protected:
  void Open(const std::string& name) {
    std::filesystem::copy(PSCTL_SOURCE_DIR "/tests/cases/" + name, dir_.path(),
                          std::filesystem::copy_options::recursive);
  }

  static Words CheckCommand(const Settings& settings) {
    Words words = {"check", "job.toml", "--json"};
    for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
    return words;
  }
  Fields Check(const Settings& settings = {}) { return Fields(Succeed(CheckCommand(settings))); }

  // The scores of the run for rows of JSON.
  std::vector<double> Ask(const std::string& rows) {
    const Reply reply =
        ModelServer(dir_.path(), "run").Post("/predict", "{\"rows\":[" + rows + "]}");
    EXPECT_EQ(reply.status, 200) << reply.body;
    return reply.Scores();
  }

  double Evaluation(const std::string& run, const std::string& metric) {
    return Reports(run, "eval").back().Number(metric);
  }
};

TEST_F(Case, BoolIds) {
  Open("bool-ids");
  Train("run");
  const auto scores =
      Ask(R"({"mobile":true},{"mobile":"True"},{"mobile":false},{"mobile":"FALSE"})");
  EXPECT_EQ(scores[0], scores[1]);
  EXPECT_EQ(scores[2], scores[3]);
  EXPECT_GT(scores[0], scores[2] + 0.3);
}

TEST_F(Case, ScientificIds) {
  Open("scientific-ids");
  Train("run");
  const auto scores = Ask(R"({"user":"1e+05"},{"user":100000},{"user":"1.2345678E7"},)"
                          R"({"user":1.2345678E7},{"user":null})");
  EXPECT_EQ(scores[0], scores[1]);
  EXPECT_EQ(scores[2], scores[3]);
  EXPECT_GT(std::min(scores[0], scores[2]), scores[4] + 0.05);
  ExpectFailure(CheckCommand({"data.train=rounded.csv"}), 1,
                {"rounded.csv:2", "may have been rounded"});
}

TEST_F(Case, PythonListCells) {
  Open("python-list-cells");
  EXPECT_EQ(Check().Number("features.0.distinct"), 6);
  Train("run");
  const auto scores =
      Ask(R"({"hist":"[1, 2, 3]"},{"hist":[1,2,3]},{"hist":"1,2,3"},{"hist":"[1 2 3]"})");
  EXPECT_THAT(scores, ::testing::Each(scores[0]));
  EXPECT_GT(scores[0], 0.8);
}

TEST_F(Case, NanNumbers) {
  Open("nan-numbers");
  EXPECT_EQ(Check().Number("features.0.coverage"), 0.5);
  const Fields libsvm(Succeed({"check", "svm.toml", "--json", "--set", "data.missing=[]"}));
  EXPECT_EQ(libsvm.Number("features.0.distinct"), 1);
  Train("run", {"data.train=ok.csv"});
  const auto scores = Ask(R"({"price":NaN},{"price":null},{"price":"nan"})");
  EXPECT_THAT(scores, ::testing::Each(scores[0]));
  const Reply reply =
      ModelServer(dir_.path(), "run")
          .Post("/v2/models/model/infer",
                R"({"inputs":[{"name":"price","datatype":"FP32","shape":[1],"data":[NaN]}]})");
  EXPECT_NEAR(Fields(reply.body).Number("outputs.0.data.0"), scores[0], 1e-6);
}

TEST_F(Case, Latin1Training) {
  Open("latin1-training");
  ExpectFailure(TrainCommand("run"), 1, {"train.csv:2", "\"city\"", "data.encoding"});
  Train("run", {"data.encoding=latin1"});
  const auto scores = Ask(R"({"city":"Zürich"},{"city":"never-seen"})");
  EXPECT_GT(scores[0], scores[1] + 0.2);

  // The second byte of the first character is that of a bar.
  Write(dir_ / "train.csv", "y,city,note\n1,\x83\x7c|a,\xff\n0,b,\n");
  EXPECT_EQ(Check({"features.0.columns=note", "data.encoding=latin1"}).Number("train.rows"), 2);
  Write(dir_ / "train.csv", "y,city\n1,\x83\x7c|a\n0,b\n");
  EXPECT_EQ(
      Check({"data.encoding=SHIFT_JIS", "features.0.separator=|"}).Number("features.0.distinct"),
      3);
  Write(dir_ / "train.csv", "y,city,unused\n1,a,\xff\n0,b,\n");
  EXPECT_EQ(Check().Number("train.rows"), 2);
  ExpectFailure(CheckCommand({"data.encoding=klingon"}), 2, {"iconv -l"});
}

TEST_F(Case, MixedDecimalMarks) {
  Open("mixed-decimal-marks");
  ExpectFailure(TrainCommand("run"), 1, {"train.csv:3", "\"25.000\" is ambiguous", "data.decimal"});
}

TEST_F(Case, EvalIdsAllUnknown) {
  Open("eval-ids-all-unknown");
  const std::string warning = "many ids are unknown to the model: 100.0% of those of \"ad\"";
  EXPECT_EQ(Check().Number("features.0.unknown_in_eval"), 1);
  for (const Words& command :
       {CheckCommand({}), TrainCommand("run"), Words{"predict", "run", "eval.csv"},
        Words{"eval", "run", "eval.csv"}}) {
    EXPECT_THAT(Run(command).err, HasSubstr(warning)) << command[0];
  }
  EXPECT_EQ(Evaluation("run", "unknown_ids.ad"), 1);
  EXPECT_EQ(Run({"predict", Export("run"), "train.csv"}).err, "");

  ModelServer server(dir_.path(), Export("run"));
  server.Post("/predict", RowsAsJson(Read(dir_ / "eval.csv")));
  server.AwaitLog(warning);
  server.Post("/predict", RowsAsJson("ad\n5\n"));
  EXPECT_EQ(server.Metric("psctl_serving_ids_total{feature=\"ad\"}"), 2001);
  EXPECT_EQ(server.Metric("psctl_serving_unknown_ids_total{feature=\"ad\"}"), 2000);
  EXPECT_EQ(server.Metric("psctl_serving_training_unknown_ids_ratio{feature=\"ad\"}"), 0);
}

TEST_F(Case, TokenModelWrongNames) {
  Open("token-model-wrong-names");
  Train("run");
  const auto scores = Ask(R"({"user":"a","item":"p"},{"User":"a","Item":"p"},{})");
  EXPECT_EQ(scores[0], scores[1]);
  const Reply reply =
      ModelServer(dir_.path(), "run").Post("/predict", R"({"rows":[{"user":"a"},{"usr":"a"}]})");
  EXPECT_EQ(reply.status, 400);
  EXPECT_THAT(reply.body, HasSubstr("rows[1]: no member is a column"));
}

TEST_F(Case, HiveCtrlA) {
  Open("hive-ctrl-a");
  EXPECT_EQ(Check().Number("features.1.distinct"), 2);
  ExpectFailure(CheckCommand({"data.train=spaces.txt"}), 1, {"data.delimiter"});
  EXPECT_EQ(Check({"data.train=spaces.txt", "data.delimiter=' '"}).Number("train.rows"), 2);
  Write(dir_ / "colons", "1::a:b::\"x::y\"\n0::a::x\n");
  EXPECT_EQ(Check({"data.train=colons", "data.delimiter='::'"}).Number("features.0.distinct"), 2);
}

TEST_F(Case, SparkBackslashQuotes) {
  Open("spark-backslash-quotes");
  Train("run");
  const auto titles = [this](const std::string& file) {
    Words cells;
    const std::string printed =
        Succeed({"predict", "run", file, "--ids", "--set", "data.row_id=title"});
    for (const std::string_view line : Lines(printed)) {
      cells.emplace_back(line.substr(0, line.rfind(',')));
    }
    return Join(cells, " ");
  };
  EXPECT_EQ(titles("train.csv"), R"(title "27"" monitor" "{""k"":1}" plain)");
  EXPECT_EQ(titles("ends-in-quote.csv"), R"(title "27""" plain "32""")");
  Write(dir_ / "paths.csv", "title,user\n\"C:\\\",\"a\"\n");
  EXPECT_EQ(titles("paths.csv"), R"(title C:\)");
}

TEST_F(Case, VwForms) {
  Open("vw-forms");
  Train("run");
  const auto scores = Ask(R"({"features":"f^city:paris"},{"features":"f^city:oslo"})");
  EXPECT_GT(scores[0], scores[1]);
  EXPECT_EQ(Check({"data.train=nameless.vw"}).Number("features.0.distinct"), 2);
  EXPECT_THAT(Run(CheckCommand({"data.train=initial.vw"})).err, HasSubstr("initial prediction"));
  EXPECT_EQ(Check({"data.train=initial.vw", "features=[{columns='initial', kind='dense'}]"})
                .Number("features.0.max"),
            0.5);
  Write(dir_ / "more.vw", "0\t1 |f a b:0 c:nan\n1\t|f a\n");
  const Fields more = Check({"data.train=more.vw"});
  EXPECT_EQ(more.Number("train.label_rates.label"), 1);
  EXPECT_EQ(more.Number("features.0.distinct"), 1);
}

TEST_F(Case, MisleadingMessages) {
  Open("misleading-messages");
  EXPECT_EQ(Check({"data.train=000000_0.deflate"}).Number("features.0.distinct"), 300);
  for (const std::string file : {"hive.tsv", "rows.json"}) {
    EXPECT_EQ(Check({"data.train=" + file}).Number("features.0.distinct"), 2) << file;
  }
  Write(dir_ / "000000_0.snappy", std::string("\0\0\0\x0c\0\0\0\x0e\x0c,y,user", 16));
  ExpectFailure(CheckCommand({"data.train=000000_0.snappy"}), 1,
                {"Hadoop's snappy", "data.command"});
  Write(dir_ / "array.json", "[{\"y\":1,\"user\":\"a\"}]");
  ExpectFailure(CheckCommand({"data.train=array.json"}), 1, {"save it as JSON Lines"});
}

TEST_F(Case, PredictSeparatorRows) {
  Open("predict-separator-rows");
  Train("run");
  EXPECT_EQ(Predict("run").size(), CountExamples("run", "train"));
}

TEST_F(Case, YesAndNoAreLabelsAndLongWindowsOfZstdAreRead) {
  Open("predict-separator-rows");
  // A frame with a window of 2^31, and one raw block.
  const std::string rows = "y,user\nYes,a\nno,b\nNO,b\nn,c\n";
  const std::string header("\x28\xb5\x2f\xfd\x00\xa8", 6);
  Write(dir_ / "train.csv",
        header + static_cast<char>(rows.size() << 3 | 1) + std::string(2, '\0') + rows);
  EXPECT_EQ(Check().Number("train.label_rates.y"), 0.25);
}

TEST_F(Case, UnscaledDense) {
  Open("unscaled-dense");
  Train("run");
  Train("log", {"features.1.transform=log1p"});
  Train("normed", {"features.1.transform=none", "phases.train.data_norm=true"});
  for (const char* by_hand : {"log", "normed"}) {
    EXPECT_LT(Evaluation("run", "logloss"), Evaluation(by_hand, "logloss") + 0.003) << by_hand;
  }
  EXPECT_GT(Check().Number("features.0.max"), 1000);
}

TEST_F(Case, LrRareClicks) {
  Open("lr-rare-clicks");
  for (const std::string& type : BlockNames(Block::Kind::kModelType)) {
    Train(type, SequenceFor(type, 0) +
                    Settings{"phases.train.model.type=" + type, "data.eval=['eval.csv.gz']"});
    EXPECT_GT(Evaluation(type, "copc"), 0.8) << type;
    EXPECT_LT(Evaluation(type, "copc"), 1.25) << type;
  }
}

TEST_F(Case, SortedByLabel) {
  Open("sorted-by-label");
  ExpectFailure(TrainCommand("run"), 1, {"sorted by label \"y\"", "train.pass_rows"});
  ExpectFailure(TrainCommand("unshuffled", {"train.pass_rows=2000", "train.shuffle=false"}), 1,
                {"sorted by label", "train.shuffle"});
  Train("whole", {"train.pass_rows=2000"});
  EXPECT_GT(Evaluation("whole", "auc"), 0.63);
  Train("forced", {"train.check_labels=false"});

  std::string negatives = "y,ad,w\n";
  for (int row = 0; row < 200; ++row) negatives += "0,a,0\n";
  Write(dir_ / "one.csv", negatives);
  ExpectFailure(TrainCommand("one", {"data.train=one.csv"}), 1, {"negative in all of 200 rows"});
  Write(dir_ / "one.csv", negatives + "1,b,0\n");
  ExpectFailure(TrainCommand("zero", {"data.train=one.csv", "data.eval=[]", "data.weight=w"}), 1,
                {"the weight 0"});
}

TEST_F(Case, SecondEpoch) {
  Open("second-epoch");
  const Outcome outcome = Run(TrainCommand("run", {"train.epochs=5", "checkpoint.every_passes=1"}));
  const std::vector<Fields> evaluations = Reports("run", "eval");
  ASSERT_EQ(evaluations.size(), 5U);
  EXPECT_THAT(outcome.err, HasSubstr("ends worse than an earlier epoch"));
  EXPECT_THAT(outcome.err, HasSubstr("at run/checkpoints/pass-00000001, which is kept"));
  EXPECT_NEAR(Fields(Succeed({"eval", "run/checkpoints/pass-00000001", "eval.csv", "--json"}))
                  .Number("auc"),
              evaluations[0].Number("auc"), 1e-6);
  EXPECT_THAT(Run(TrainCommand("one")).err, Not(HasSubstr("ends worse")));

  Succeed({"init", "train.csv", "--label", "y", "--to", "drafted.toml"});
  Succeed({"train", "drafted.toml"});
  EXPECT_GT(Fields(Succeed({"eval", "runs/drafted", "eval.csv", "--json"})).Number("auc"), 0.62);
}

}  // namespace
}  // namespace psctl::test
