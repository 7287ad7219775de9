// psctl report, by the data in its page. browser.py checks what a browser makes of that.
#include <nlohmann/json.hpp>

#include "engine/base/text.h"
#include "engine/checkpoint/table_growth.h"
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

class HtmlReport : public CommandLineTest {
 protected:
  using Data = nlohmann::json;

  void SetUp() override { Prepare(OnePhaseJob(), 2000); }

  Data Page(const Words& arguments) {
    Succeed(Words{"report", "--to", "r.html"} + arguments);
    page_ = Read(dir_ / "r.html");
    const size_t begin = page_.find('>', page_.find("id=\"report-data\"")) + 1;
    return Data::parse(page_.substr(begin, page_.find('<', begin) - begin));
  }
  Data FirstRun(const Words& arguments = {"run"}) { return Page(arguments)["runs"][0]; }

  static Data Find(const Data& list, const char* key, const std::string& value) {
    for (const Data& each : list) {
      if (each.at(key) == value) return each;
    }
    throw std::runtime_error("nothing has the " + std::string(key) + " " + value);
  }

  // The reason why the run was not scored. Its curves must be there all the same.
  std::string WhyUnscored() {
    Data run = FirstRun();
    EXPECT_FALSE(run["curves"].empty());
    EXPECT_FALSE(run.contains("analysis"));
    return run["problems"].value("model", "");
  }

  std::string page_;
};

TEST_F(HtmlReport, FillsEverySectionForTheJobOfInitFromTheRowsThatItHeldOut) {
  Write(dir_ / "train.csv", ClickLog(8000, 1));
  SucceedInShell("rm job.toml; psctl init train.csv --label clicked --to job.toml");
  Train("run");
  const Tree before = ReadTree(dir_ / "run");
  Data run = FirstRun();
  EXPECT_EQ(ReadTree(dir_ / "run"), before);
  EXPECT_TRUE(run["problems"].empty()) << run["problems"];

  Data& analysis = run["analysis"];
  Data& head = analysis["heads"][0];
  const Fields inspected = Inspect("run");
  EXPECT_EQ(analysis["pass"], inspected.Number("best.pass"));
  const Fields logged = Reports("run", "eval").at(analysis["pass"].get<size_t>() - 1);
  EXPECT_EQ(analysis["rows"], logged.Number("examples"));
  EXPECT_NEAR(head["scores"]["logloss"], logged.Number("logloss"), 1e-6);
  EXPECT_EQ(analysis["trained_on"], false);
  EXPECT_NEAR(Find(analysis["features"], "name", "user")["unknown"],
              logged.Number("unknown_ids.user"), 1e-9);
  EXPECT_NEAR(Find(analysis["features"], "name", "tags")["coverage"], 0.84, 0.06);
  EXPECT_EQ(head["importance"].size(), 6U);
  EXPECT_EQ(head["importance"][0]["column"], "ad");
  EXPECT_EQ(Find(head["slicings"], "column", "position")["slices"].size(), 5U);

  double rows = 0;
  double clicks = 0;
  for (const Data& group : head["calibration"]) {
    rows += group["rows"].get<double>();
    clicks += group["rows"].get<double>() * group["actual"].get<double>();
  }
  EXPECT_GE(head["calibration"].size(), 3U);
  EXPECT_NEAR(clicks / rows, logged.Number("actual_ctr"), 1e-9);
  EXPECT_EQ(run["tables"][0]["growth"][0]["keys"], 0);
  EXPECT_EQ(run["tables"][0]["growth"].back()["keys"], inspected.Number("tables.ids.keys"));

  const std::string first = page_;
  Page({"run"});
  EXPECT_TRUE(page_ == first);
  EXPECT_THAT(page_, HasSubstr("Permission is hereby granted"));
}

TEST_F(HtmlReport, AgreesWithEvalForEachHeadAndSlice) {
  Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/tests/crosscheck/every_feature.toml"));
  Write(dir_ / "train.csv", ClickLog(1500, 1, true));
  Write(dir_ / "test.csv", ClickLog(1000, 2, true));
  Train("run", {"tables.bare.accessor.plugin=ctr", "heads.buy.task=regression"});
  Data run = FirstRun({"run", "--slice-by", "position"});
  EXPECT_EQ(run["curves"].size(), 6U);
  EXPECT_EQ(run["tables"].size(), 3U);
  EXPECT_EQ(Find(run["analysis"]["features"], "kind", "cross")["name"], "tags*position*ad");
  const std::string lines =
      Succeed({"eval", "run", "test.csv", "--json", "--importance", "--slice-by", "position"});
  for (size_t i = 0; i < 2; ++i) {
    Data expected = Data::parse(Lines(lines).at(i));
    Data& head = run["analysis"]["heads"][i];
    const char* metric = i == 0 ? "auc" : "rmse";
    EXPECT_NEAR(head["scores"][metric], expected[metric], 1e-5);
    EXPECT_EQ(head["importance"][0]["increase"], expected["importance"][0]["loss_increase"]);
    ASSERT_EQ(head["slicings"][0]["slices"].size(), 5U);
    for (Data& slice : head["slicings"][0]["slices"]) {
      EXPECT_NEAR(slice["scores"][metric],
                  expected["slices"]["position"][slice["label"].get<std::string>()][metric], 1e-4);
    }
  }
  Data sampled = FirstRun({"run", "--rows", "200"})["analysis"];
  EXPECT_EQ(sampled["rows"], 200);
  EXPECT_EQ(sampled["rows_read"], 1000);
  EXPECT_FALSE(FirstRun({"run", "--rows", "0"}).contains("analysis"));
}

TEST_F(HtmlReport, SaysWhenItScoresTrainingRows) {
  Train("run");
  Write(dir_ / "test.csv", ClickLog(300, 2));
  SucceedInShell("ln -s train.csv link.csv; mkdir copy; cp train.csv copy");
  EXPECT_EQ(FirstRun()["analysis"]["trained_on"], true);
  EXPECT_THAT(Run({"report", "run", "--to", "r.html"}).err, HasSubstr("rows that it trained on"));
  for (const std::string file : {"link.csv", "copy/train.csv", "test.csv"}) {
    EXPECT_EQ(FirstRun({"run", "--eval", file})["analysis"]["trained_on"], file != "test.csv");
  }
}

TEST_F(HtmlReport, NeverTakesOtherRowsForTheHeldOutOnes) {
  Train("run", {"data.validation=0.2"});
  SucceedInShell("touch train.csv");
  EXPECT_EQ(FirstRun()["analysis"]["rows"], Reports("run", "eval").back().Number("examples"));
  SucceedInShell("{ head -1 train.csv; sed 1d train.csv | sort; } >sorted; mv sorted train.csv");
  EXPECT_THAT(WhyUnscored(), HasSubstr("the training files have changed"));

  SucceedInShell("rm -r run");
  Write(dir_ / "logs/1.csv", ClickLog(900, 1));
  Write(dir_ / "logs/2.csv", ClickLog(100, 2));
  Train("run", {"data.train=logs", "data.validation=0.15", "data.validation_from=end"});
  EXPECT_EQ(FirstRun()["analysis"]["rows"], 150);
  SucceedInShell("rm logs/2.csv");
  EXPECT_THAT(WhyUnscored(), HasSubstr("the training files have changed"));
}

TEST_F(HtmlReport, ScoresAnOnlineRunOnSplitsThatItsCheckpointHasNotSeen) {
  SucceedInShell("configs='" PSCTL_SOURCE_DIR R"(/configs/online'; sh "$configs/make-logs.sh" logs
    psctl train "$configs/job.toml" --output run --set data.train=logs --set train.max_passes=6)");
  Data analysis = FirstRun()["analysis"];
  EXPECT_EQ(analysis["pass"], 6);
  EXPECT_EQ(analysis["rows"], 5000);
  SucceedInShell("rm -r logs/20260102/{1200,1800}");
  analysis = FirstRun()["analysis"];
  EXPECT_EQ(analysis["pass"], 5);
  EXPECT_EQ(analysis["rows"], 2500);
  EXPECT_EQ(analysis["trained_on"], false);
  EXPECT_THAT(analysis["source"].get<std::string>(), HasSubstr("20260102/0600"));
  EXPECT_EQ(FirstRun({"run", "--eval", "logs/20260101"})["analysis"]["trained_on"], true);
}

TEST_F(HtmlReport, ShowsTheRestAndWhyWhenDataOrModelIsUnusable) {
  Write(dir_ / "test.csv", ClickLog(300, 2));
  Train("run", {"data.eval=test.csv"});
  Write(dir_ / "test.csv", ClickLog(300, 2) + "1,u1,ad1,site1,,private-cell,1\n");
  EXPECT_THAT(WhyUnscored(), HasSubstr("malformed"));
  EXPECT_EQ(page_.find("private-cell"), kNowhere);
  EXPECT_THAT(Run({"report", "run", "--to", "r.html"}).err, HasSubstr("test.csv:302"));
  SucceedInShell("rm test.csv");
  EXPECT_THAT(WhyUnscored(), HasSubstr("test.csv"));

  Write(dir_ / "test.csv", ClickLog(300, 2));
  SucceedInShell("truncate -s 100 run/checkpoints/*/table-ids.0");
  EXPECT_THAT(WhyUnscored(), HasSubstr("table-ids.0"));
  SucceedInShell("rm -r run/checkpoints");
  EXPECT_THAT(WhyUnscored(), HasSubstr("no checkpoint"));
  EXPECT_EQ(Find(Page({"run"})["settings"], "name", "tables.ids.dim")["values"][0], "4");
  SucceedInShell("rm run/{metrics.jsonl,resolved-job.toml}");
  EXPECT_EQ(FirstRun()["problems"].size(), 4U);
}

TEST_F(HtmlReport, ReadsRunsOfEarlierReleases) {
  const std::string samples = PSCTL_SOURCE_DIR "/tests/samples/";
  for (const auto& [name, rows] :
       std::map<std::string, std::string>{{"v1", "v1/train.csv"},
                                          {"v1/online", "v1/train.csv"},
                                          {"v1/raw", "v1/raw/train.csv"},
                                          {"v1/types/dcn_v2", "v1/types/train.csv"},
                                          {"v2/graph", "v2/graph/train.csv"},
                                          {"v2/layers", "v2/layers/train.csv.gz"}}) {
    Data run = FirstRun({samples + name + "/run", "--eval", samples + rows});
    EXPECT_TRUE(run["problems"].empty()) << name << run["problems"];
    EXPECT_FALSE(run["curves"].empty()) << name;
    EXPECT_GT(run["tables"][0]["growth"].back()["keys"], 0) << name;
    EXPECT_FALSE(run["analysis"]["heads"][0]["importance"].empty()) << name;
  }
}

TEST_F(HtmlReport, StaysSmallForManyPassesAndSurvivesTornAndEditedLines) {
  Train("run");
  std::string log = "[]\n{\"event\":\"train\",\"pass\":1,\"examples\":\"x\",\"head\":7}\n";
  for (int pass = 1; pass <= 20'000; ++pass) {
    log += fmt::format(
        R"({{"event":"train","phase":"train","head":"clicked","pass":{},"examples":{},"auc":{},)"
        R"("logloss":null}})"
        "\n",
        pass, pass % 2 == 0 ? 30 : 10, pass % 2 == 0 ? 0.8 : 0.6);
  }
  Write(dir_ / "run/metrics.jsonl", log + R"({"event":"train","pa)");
  Data run = FirstRun();
  EXPECT_THAT(run["problems"].value("curves", ""), HasSubstr(": 1 of its lines"));
  Data& curve = run["curves"][0];
  EXPECT_EQ(curve["passes_in_point"], 64);
  EXPECT_EQ(curve["pass"].back(), 20'000);
  EXPECT_EQ(curve["rows"].back(), 400'000);
  EXPECT_EQ(curve["metrics"], Data({{"auc", std::vector(313, 0.75)}}));
  EXPECT_LT(page_.size(), 300'000U);
}

TEST_F(HtmlReport, DescribesARunThatIsTraining) {
  Process training(dir_.path(), TrainCommand("run", {"train.epochs=100000", "data.validation=0.1",
                                                     "checkpoint.every_passes=4"}));
  ASSERT_TRUE(training.WaitUntil([&] { return Stat(dir_ / "run/metrics.jsonl").bytes > 5000; }));
  for (int i = 0; i < 3; ++i) {
    Data run = FirstRun();
    EXPECT_TRUE(run["problems"].empty()) << run["problems"];
    EXPECT_GT(run["analysis"]["rows"], 100);
  }
}

TEST_F(HtmlReport, KeepsTheGrowthOfPrunedCheckpointsAcrossAResume) {
  const Settings settings = {"checkpoint.keep=1", "checkpoint.every_passes=1"};
  std::vector<double> keys = {0};
  for (int pass = 1; pass <= 4; ++pass) {
    Train("run", settings + Settings{fmt::format("train.max_passes={}", pass)});
    keys.push_back(Inspect("run").Number("tables.ids.keys"));
  }
  Train("whole", settings);
  Data page = Page({"run", "whole", "--rows", "0"});
  for (Data& run : page["runs"]) {
    std::vector<double> shown;
    for (const Data& point : run["tables"][0]["growth"]) shown.push_back(point["keys"]);
    EXPECT_EQ(shown, keys);
  }
}

TEST_F(HtmlReport, ShowsTheStoredGrowthOfPrunedCheckpoints) {
  Data run = FirstRun({PSCTL_SOURCE_DIR "/tests/samples/v2/growth/run", "--rows", "0"});
  std::vector<double> shown;
  for (const Data& point : run["tables"][0]["growth"]) shown.push_back(point["keys"]);
  EXPECT_EQ(shown, (std::vector<double>{0, 2, 4, 6}));
}

TEST(TableGrowthRecord, StaysBoundedAndCoversTheWholeRun) {
  proto::Manifest manifest;
  manifest.add_tables()->set_name("ids");
  for (uint64_t pass = 0; pass <= 5000; ++pass) {
    manifest.set_passes(pass);
    *manifest.mutable_growth() = ExtendGrowth(manifest, manifest);
  }
  const auto& points = manifest.growth(0).points();
  ASSERT_EQ(points.size(), kMaxGrowthPoints);
  EXPECT_EQ(points[0].passes(), 0U);
  EXPECT_EQ(points.rbegin()->passes(), 5000U);
  for (int i = 1; i < points.size(); ++i) {
    EXPECT_LE(points[i].passes() - points[i - 1].passes(), 64U);
  }
}

TEST_F(HtmlReport, TellsRunsApartAndShowsWhatDiffersButNoSecretOrRareValue) {
  const auto command = [](const std::string& password) {
    return fmt::format(R"(data.command=["env", "PASSWORD={}", "sh", "-c", "cat train.csv"])",
                       password);
  };
  Train("a/run", {command("hush1"), "data.train=db://me:hush/2@logs/day?key=hush3"});
  Train("b/run", {command("hush4"), "tables.ids.dim=6", R"(features.1.columns=["user", "ad"])"});
  Data page = Page({"a/run", "b/run/", "--slice-by", "user"});
  EXPECT_EQ(page["runs"][0]["name"], "a/run");
  EXPECT_EQ(page["runs"][1]["name"], "b/run");
  EXPECT_EQ(page["runs"][0]["analysis"]["rows"], 2000);
  Words differing;
  for (const Data& row : page["settings"]) {
    if (row["variants"][1] != 0) differing.push_back(row["name"]);
  }
  EXPECT_EQ(differing,
            (Words{"data.command", "data.train", "features.sparse.site", "tables.ids.dim"}));
  EXPECT_EQ(page_.find("hush"), kNowhere);
  for (const Data& slice : page["runs"][0]["analysis"]["heads"][0]["slicings"][0]["slices"]) {
    EXPECT_GE(slice["scores"]["examples"], 20) << slice;
  }
}

TEST_F(HtmlReport, ReplacesOnlyAReport) {
  Train("run");
  Write(dir_ / "r.html", "");
  Write(dir_ / "r.html.tmp", "mine");
  Page({"run"});
  EXPECT_EQ(Read(dir_ / "r.html.tmp"), "mine");
  Write(dir_ / "index.html", "<!DOCTYPE html>mine");
  const Tree before = ReadTree(dir_.path());
  for (const char* to : {"index.html", "train.csv", "run", "run/metrics.jsonl"}) {
    ExpectFailure({"report", "run", "--to", to}, 2, {to, "not a report"});
  }
  ExpectFailure({"report", "run", "./run", "--to", "r.html"}, 2, {"twice"});
  ExpectFailure({"report", ".", "--to", "r.html"}, 1, {"not a psctl run"});
  ExpectFailure({"report", "run", "--to", "r.html", "--eval", "none.csv"}, 2, {"--eval", "none"});
  EXPECT_EQ(Process(dir_.path(), {"report", "run", "--to", "r.html"}, {1000}).Wait().status, 1);
  EXPECT_TRUE(ReadTree(dir_.path()) == before);
}

TEST_F(HtmlReport, WorksInABrowserWithoutANetwork) {
  if (Shell("/", "unshare -n ip link set lo up").status != 0) {
    GTEST_SKIP() << "this test needs the right to make namespaces";
  }
  SucceedInShell(
      R"(unshare -n sh -c 'ip link set lo up && exec /usr/bin/python3 -B "$0"' ')" PSCTL_SOURCE_DIR
      "/tests/engine/html_report/browser.py'");
}

}  // namespace
}  // namespace psctl::test
