// Heads of every task, and rows that lack a label.
#include <algorithm>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/logs.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

constexpr const char* kShopJob = R"([data]
train = ["train.csv"]

[[features]]
columns = ["shop"]
kind = "sparse"

[[features]]
columns = ["size"]
kind = "dense"

[[phases]]

[train]
mode = "sync"
pass_rows = 500
batch_size = 16
)";

constexpr const char* kEveryTask =
    "heads=[{label='click'}, {label='value', task='regression'}, {label='share', task='soft'}, "
    "{label='watch', task='tweedie', given='click'}, {name='robust', label='value', task='huber'}]";

// The features explain 90% of the variance of `value`. `watch` is blank where there is no click.
std::string ShopLog(size_t rows, uint64_t seed, double offset = 3e5, double unit = 5e4) {
  Random random(seed);
  std::string text = "click,value,share,watch,shop,size\n";
  for (size_t i = 0; i < rows; ++i) {
    const uint64_t shop = random.Below(20);
    const double size = random.Uniform();
    const double signal = static_cast<double>(shop * 7 % 20) / 10 + 2 * size - 2;
    const double noisy = signal + random.Uniform() - 0.5;
    const bool click = random.Uniform() < 1 / (1 + std::exp(-2 * signal));
    const double watch = -30 * std::exp(signal) * std::log1p(-random.Uniform());
    text += fmt::format("{:d},{},{:.4f},{},s{},{:.3f}\n", click, offset + unit * noisy,
                        1 / (1 + std::exp(-noisy)), click ? fmt::format("{:.1f}", watch) : "", shop,
                        size);
  }
  return text;
}

class Heads : public RankTest {
 protected:
  Heads() {
    Write(dir_ / "job.toml", kShopJob);
    Write(dir_ / "train.csv", ShopLog(4000, 1));
    Write(dir_ / "test.csv", ShopLog(1000, 2));
  }

  static Settings Task(const std::string& label, const std::string& task) {
    return {"data.label=" + label, "data.task=" + task, "data.eval=test.csv"};
  }

  // The last `rows` lines of a table of numbers, with NaN for an empty cell.
  static std::vector<std::vector<double>> Table(const std::string& text, size_t rows) {
    const std::vector<std::string_view> lines = Lines(text);
    std::vector<std::vector<double>> table;
    for (const std::string_view line : std::span(lines).last(rows)) {
      table.emplace_back();
      for (const std::string_view cell : psctl::Split(line, ',')) {
        table.back().push_back(cell.empty() ? NAN : std::stod(std::string(cell)));
      }
    }
    return table;
  }

  // Blanks a column in every `nth` row.
  static std::string WithGaps(const std::string& csv, const std::string& column, size_t nth) {
    size_t row = 0;
    return RewriteColumn(csv, column, [&](std::string_view cell) {
      return ++row % nth == 0 ? std::string() : std::string(cell);
    });
  }
};

TEST_F(Heads, RegressionLearnsTheSameInAnyUnitAndAtAnyOffset) {
  for (const char* task : {"regression", "huber"}) {
    std::vector<double> r2;
    for (const auto& [offset, unit] :
         {std::pair(0.0, 1.0), {3e5, 5e4}, {0.0, 1e-3}, {1.7e9, 2.0}}) {
      Write(dir_ / "train.csv", ShopLog(4000, 1, offset, unit));
      Write(dir_ / "test.csv", ShopLog(1000, 2, offset, unit));
      const std::string run = fmt::format("{}{}", task, r2.size());
      Train(run, Task("value", task));
      const Fields report = Reports(run, "eval").back();
      r2.push_back(report.Number("r2"));
      EXPECT_GT(r2.back(), 0.85) << run;
      EXPECT_NEAR(r2.back(), r2[0], 0.002) << run;

      // What predict prints has the digits to give the same error.
      const std::string log = Read(dir_ / "test.csv");
      const std::vector<std::string_view> lines = Lines(log);
      const std::vector<double> predictions = Predict(run, "test.csv");
      double squares = 0;
      for (size_t i = 0; i < predictions.size(); ++i) {
        const double label = std::stod(std::string(psctl::Split(lines[i + 1], ',')[1]));
        squares += std::pow(predictions[i] - label, 2);
      }
      EXPECT_NEAR(std::sqrt(squares / 1000) / report.Number("rmse"), 1, 1e-5) << run;
    }
  }
}

TEST_F(Heads, HuberIgnoresOutliersThatRegressionSurvives) {
  size_t row = 0;
  Write(dir_ / "train.csv", RewriteColumn(ShopLog(4000, 1), "value", [&](std::string_view cell) {
          return ++row % 50 == 0 ? "1e18" : std::string(cell);
        }));
  Train("huber", Task("value", "huber"));
  EXPECT_GT(Reports("huber", "eval").back().Number("r2"), 0.85);
  Train("squared", Task("value", "regression"));
  EXPECT_GT(Reports("squared", "eval").back().Number("predicted_mean"), 1e15);
}

TEST_F(Heads, TweediePredictsThePositiveMeanOfALabelThatIsMostlyZero) {
  const auto zeros = [](std::string_view cell) { return cell.empty() ? "0" : std::string(cell); };
  Write(dir_ / "train.csv", RewriteColumn(ShopLog(20'000, 1), "watch", zeros));
  Write(dir_ / "test.csv", RewriteColumn(ShopLog(10'000, 2), "watch", zeros));
  Train("run", Task("watch", "tweedie") + Settings{"train.pass_rows=20000"});
  const Fields report = Reports("run", "eval").back();
  EXPECT_NEAR(report.Number("copc"), 1, 0.08);
  EXPECT_GT(report.Number("r2"), 0.25);
  EXPECT_GT(std::ranges::min(Predict("run", "test.csv")), 0);
}

TEST_F(Heads, EveryTaskLearnsInOneNetAndEveryScorerAgrees) {
  Train("run", {kEveryTask, "data.eval=test.csv", "dump.eval=true", "train.pass_rows=4000",
                "metrics.user=shop", "metrics.top_k=3", "metrics.slice_by=click"});
  const std::vector<Fields> reports = Reports("run", "eval");
  ASSERT_EQ(reports.size(), 5U);
  EXPECT_GT(reports[0].Number("auc"), 0.8);
  EXPECT_LT(reports[0].Number("ne"), 0.8);
  EXPECT_GT(reports[1].Number("r2"), 0.85);
  EXPECT_LT(reports[2].Number("rmse"), 0.08);
  EXPECT_NEAR(reports[3].Number("copc"), 1, 0.15);
  EXPECT_EQ(reports[3].Number("examples"), 1000);
  EXPECT_EQ(reports[3].Text("conditional.examples"), reports[3].Text("slices.click.1.examples"));
  EXPECT_EQ(reports[3].Number("slices.click.0.actual_mean"), 0);

  const std::string model = Export("run");
  const std::string evaluated = Succeed({"eval", model, "test.csv", "--json"});
  for (size_t head = 0; head < 5; ++head) {
    const Fields again{std::string(Lines(evaluated).at(head))};
    for (const char* name : {"rmse", "ndcg", "top_k"}) {
      EXPECT_NEAR(again.Number(name) / reports[head].Number(name), 1, 1e-5) << name;
    }
  }
  Succeed({"eval", model, "test.csv", "--set", "metrics.user=\"\""});

  const std::string printed = Succeed({"predict", model, "test.csv"});
  EXPECT_EQ(Lines(printed)[0], "click,value,share,watch,robust,watch|click");
  const auto predicted = Table(printed, 1000);
  const auto dumped = Table(Read(dir_ / "run/dumps/eval.pass-00000001.csv"), 1000);
  const std::string text_model = Export("run", {"--format", "text"});
  EXPECT_EQ(Fields(Read(dir_ / (text_model + "/model.json"))).Text("psctl_model"), "4");
  const auto by_text = Table(
      SucceedInShell("/usr/bin/python3 -B '" PSCTL_SOURCE_DIR "/tests/crosscheck/text_scorer.py' " +
                     text_model + " test.csv"),
      1000);
  const std::vector<double> served =
      ModelServer(dir_.path(), model).Post("/predict", RowsAsJson(ShopLog(1000, 2))).Scores();
  ASSERT_EQ(served.size(), 6000U);
  for (size_t row = 0; row < 1000; ++row) {
    const std::vector<double>& own = predicted[row];
    const std::vector<double>& dump = dumped[row];
    ExpectClose(by_text[row], own);
    ExpectClose(std::span(served).subspan(6 * row, 6), own);
    ExpectClose(std::vector{dump[2], dump[4], dump[6], dump[8], dump[10], dump[8] / dump[2]}, own);
  }
  EXPECT_THAT(Succeed({"export-model", "run", "--to", "small", "--vectors", "int8"}),
              HasSubstr("rmse value: "));
}

TEST_F(Heads, TheAccessorCountsALabelAboveZeroAsAClick) {
  Write(dir_ / "train.csv", "value,shop,size\n-5e5,a,1\n0,a,2\n0.5,a,3\n7e5,a,4\n");
  Train("run", {"data.label=value", "data.task=regression"});
  const Fields row = Inspect("run", "shop=a");
  EXPECT_EQ(row.Number("row.show"), 4);
  EXPECT_EQ(row.Number("row.click"), 2);
}

TEST_F(Heads, AMissingLabelGivesItsHeadNoLossAndNoMetric) {
  const Settings both = {"heads=[{label='click'}, {label='share', task='soft'}]",
                         "data.eval=train.csv", "dump.eval=true"};
  Write(dir_ / "train.csv", WithGaps(WithGaps(ShopLog(4000, 1), "share", 2), "click", 5));
  Train("run", both);
  const std::vector<Fields> reports = Reports("run", "eval");
  EXPECT_EQ(reports[0].Number("examples"), 3200);
  EXPECT_EQ(reports[1].Number("examples"), 2000);
  for (const Fields& report : reports) EXPECT_NEAR(report.Number("copc"), 1, 0.08);
  const auto dumped = Table(Read(dir_ / "run/dumps/eval.pass-00000008.csv"), 4000);
  EXPECT_TRUE(std::isnan(dumped[1][3]) && dumped[1][4] > 0 && dumped[0][3] > 0);
  EXPECT_THAT(Succeed({"check", "job.toml", "--set", both[0]}), HasSubstr("share missing in 2000"));
}

TEST_F(Heads, ALabelColumnThatIsEmptyOrMisnamedIsAnError) {
  const std::string heads = "heads=[{label='click'}, {label='share', task='soft', given='click'}]";
  const Words empty = {"column \"share\": the label is missing in all of"};
  Train("good", {heads});
  Write(dir_ / "blank.csv", WithConstant(ShopLog(600, 1), "share", ""));
  ExpectFailure(TrainCommand("a", {heads, "data.train=blank.csv"}), 1, empty);
  ExpectFailure(TrainCommand("b", {heads, "data.eval=blank.csv"}), 1, empty);
  ExpectFailure({"eval", "good", "blank.csv"}, 1, empty);
  ExpectFailure({"check", "job.toml", "--set", heads, "--set", "data.train=blank.csv"}, 1, empty);
  ExpectFailure(TrainCommand("c", {"heads=[{label='click'}, {label='share', task='huber'}]",
                                   "data.train=blank.csv"}),
                1, {"none of 600 rows has a label for head \"share\""});
  ExpectFailure(TrainCommand("d", Task("watch", "tweedie")), 1, {"the label is missing"});

  Write(dir_ / "rows.jsonl", R"({"click": 1, "shore": 0.5, "shop": "a", "size": 1})");
  ExpectFailure(TrainCommand("e", {heads, "data.train=rows.jsonl"}), 1, {"\"share\""});
}

TEST_F(Heads, LabelsAndSettingsThatDoNotSuitTheTaskAreExplained) {
  ExpectFailure(TrainCommand("run", {"data.label=value"}), 1, {"train.csv:2", "set `task`"});
  ExpectFailure(TrainCommand("run", Task("value", "soft")), 1, {"is not from 0 to 1"});
  Write(dir_ / "negative.csv", ShopLog(200, 1, -9, 1));
  ExpectFailure(TrainCommand("run", Task("value", "tweedie") + Settings{"data.train=negative.csv"}),
                1, {"negative.csv:2", "is negative"});
  Write(dir_ / "constant.csv", WithConstant(ShopLog(200, 1), "value", "0.1"));
  ExpectFailure(TrainCommand("run", Task("value", "huber") + Settings{"data.train=constant.csv"}),
                1, {"is the same in all of 200 rows"});
  for (const auto& [setting, cause] : std::map<std::string, std::string>{
           {"data.positive=1", "needs task = \"binary\""},
           {"data.delta=1", "needs task = \"huber\""},
           {"data.power=1.2", "needs task = \"tweedie\""},
           {"data.negative_sample_rate=0.5", "has no negative rows"},
           {"publish.min_auc=0.6", "max_rmse"},
           {"metrics.top_k=5", "metrics.user"},
           {"train={patience=2, stop_metric='auc'}", "expected one of rmse, mae"},
           {"train={patience=2, stop_metric='ndcg'}", "metrics.user"}}) {
    EXPECT_THAT(
        ParseJob(kShopJob, Task("value", "regression") + Settings{setting}).status().message(),
        HasSubstr(cause));
  }
  EXPECT_THAT(ParseJob(kShopJob, {"heads=[{label='a', task='soft'}, {label='b', given='a'}]"})
                  .status()
                  .message(),
              HasSubstr("head \"a\" is not binary"));
}

TEST_F(Heads, ANumericHeadThatDivergesIsReported) {
  ExpectFailure(
      TrainCommand("run", Task("value", "regression") +
                              Settings{"phases.train.optimizer={plugin='sgd', learning_rate=50}"}),
      1, {"diverged", "far out of range"});
}

TEST_F(Heads, AFileSortedByItsLabelTrainsInOnePassAndIsRefusedInMany) {
  SucceedInShell("(head -1 train.csv; tail -n +2 train.csv | sort -t, -k2 -g) > sorted.csv");
  const Settings settings = Task("value", "regression") + Settings{"data.train=sorted.csv"};
  Train("one", settings + Settings{"train.pass_rows=4000"});
  EXPECT_GT(Reports("one", "eval").back().Number("r2"), 0.85);
  ExpectFailure(TrainCommand("many", settings), 1, {"sorted by label \"value\""});
}

TEST_F(Heads, AResumeAndEveryLayoutGiveTheSameModel) {
  Write(dir_ / "train.csv", WithGaps(ShopLog(2000, 1), "value", 3));
  const Settings settings = {kEveryTask, "data.eval=test.csv", "metrics.user=shop"};
  const Settings two = settings + Settings{"train.workers=2"};
  Train("whole", two);
  Train("resumed", two + Settings{"train.max_passes=1"});
  Train("resumed", two);
  TrainOn({1, 2, "cluster", settings});
  TrainOnRanks(2, "ranks", settings);
  for (const char* run : {"resumed", "cluster", "ranks"}) {
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("whole")) << run;
    EXPECT_NEAR(Reports(run, "eval").back().Number("rmse"),
                Reports("whole", "eval").back().Number("rmse"), 1e-3);
  }
}

TEST_F(Heads, AnotherTaskKeepsTheScaleAndTheOutputOnlyUnderTheSameLink) {
  Train("run", Task("share", "soft") + Settings{"train.max_passes=2"});
  ExpectFailure(TrainCommand("run", Task("share", "regression")), 2,
                {"data.task is \"regression\"", "--migrate"});
  const Outcome migrated =
      Run(TrainCommand("run", Task("share", "regression")) + Words{"--migrate"});
  ASSERT_EQ(migrated.status, 0) << migrated.err;
  EXPECT_THAT(migrated.err, HasSubstr("output.weights"));
  EXPECT_GT(Reports("run", "eval").back().Number("r2"), 0.8);

  Write(dir_ / "more.csv", ShopLog(16, 3));
  Train("warm", Task("share", "huber") + Settings{"train.init_from=run", "data.train=more.csv"});
  EXPECT_EQ(Inspect("warm").Text("tasks.share.spread"), Inspect("run").Text("tasks.share.spread"));
  EXPECT_GT(Reports("warm", "eval").back().Number("r2"), 0.8);
}

TEST_F(Heads, EarlyStoppingKeepsTheBestValueOfEachMetric) {
  Write(dir_ / "train.csv", ShopLog(300, 1));
  for (const std::string metric : {"", "mae", "ndcg"}) {
    const std::string run = "run" + metric;
    Settings settings = {"train.epochs=200", "train.patience=3", "metrics.user=shop"};
    if (!metric.empty()) settings.push_back("train.stop_metric=" + metric);
    Train(run, Task("value", "regression") + settings);
    std::vector<double> values;
    for (const Fields& report : Reports(run, "eval")) {
      values.push_back(metric == "ndcg" ? -report.Number(metric)
                                        : report.Number(metric.empty() ? "rmse" : metric));
    }
    EXPECT_EQ(std::ranges::min_element(values) - values.begin() + 4, std::ssize(values)) << metric;
    EXPECT_EQ(Inspect(run).Number("best.pass"), values.size() - 3);
  }
}

TEST_F(Heads, TheGateRejectsNumericLabelsThatWentWrongButNoLoneOutlier) {
  PrepareLogs(kShopJob, 0);
  std::vector<std::string> logs;
  for (uint64_t i = 0; i < 20; ++i) logs.push_back(ShopLog(1000, i + 1));
  logs[6] = ShopLog(1000, 7, 3e7, 5e6);
  logs[8] = WithConstant(logs[8], "value", "0");
  logs[10] = WithConstant(logs[10], "share", "");
  logs[12] += "1,1e15,0.5,1e15,s1,0.5\n";
  logs[16] = ShopLog(1000, 17, 3e5, -5e4);
  for (size_t i = 0; i < logs.size(); ++i) WriteSplit(Split(i), logs[i]);
  Train("run", {kEveryTask, "train.max_passes=20", "checkpoint.keep=20"});
  std::map<double, std::string> holds;
  for (const Fields& hold : Reports("run", "hold")) {
    holds[hold.Number("pass")] = hold.Text("reason");
  }
  using ::testing::Pair;
  EXPECT_THAT(holds,
              ::testing::ElementsAre(Pair(7, HasSubstr("\"value\" that is far above")),
                                     Pair(9, HasSubstr("\"value\" that is far below")),
                                     Pair(11, HasSubstr("0% of rows with label \"share\"")),
                                     Pair(17, HasSubstr("for \"value\", where a constant"))));
  ExpectExact("run", 2);

  Train("bounded",
        {"data.label=value", "data.task=regression", "train.max_passes=2", "publish.max_rmse=100"});
  EXPECT_THAT(Reports("bounded", "hold").at(0).Text("reason"), HasSubstr("above publish.max_rmse"));
}

}  // namespace
}  // namespace psctl::test
