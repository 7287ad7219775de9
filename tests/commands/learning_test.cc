// Through the binary: model types, heads, what regulates training, and what a run reports.
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/metrics/grouped.h"
#include "engine/train/schedule.h"
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

class Learning : public CommandLineTest {
 protected:
  // A click has a chance of 0.2 or 0.6, by the ad, and a purchase after it 0.1 or 0.5, by the shop.
  // Of the rows without a click, one in `keep` is written.
  static std::string Funnel(size_t rows, uint64_t keep = 1) {
    Random random(1);
    std::string text = "clicked,bought,saved,ad,shop\n";
    for (size_t row = 0; row < rows; ++row) {
      const uint64_t ad = random.Below(2);
      const uint64_t shop = random.Below(2);
      const bool click = random.Uniform() < 0.2 + 0.4 * ad;
      const bool buy = click && random.Uniform() < 0.1 + 0.4 * shop;
      const bool save = random.Uniform() < (click ? 0.5 : 0.1);
      if (click || random.Below(keep) == 0) {
        text += fmt::format("{:d},{:d},{:d},{},{}\n", click, buy, save, ad, shop);
      }
    }
    return text;
  }

  static constexpr const char* kFunnelJob = R"(
data.train = "train.csv"
heads = [{ name = "click", label = "clicked" },
         { name = "buy", label = "bought", given = "click", hidden = [8] },
         { label = "saved", weight = 0.5 }]
features = [{ columns = ["ad", "shop"], kind = "sparse" }]
train = { mode = "sync", decay = "linear", decay_steps = 600, decay_to = 0.02, epochs = 3 }
[[phases]]
model.hidden = [16]
optimizer.learning_rate = 0.01
)";
};

TEST_F(Learning, EveryModelTypeLearnsAndIsServedAsTrained) {
  Prepare(TwoPhaseJob(), 12'000);
  const std::string test = ClickLog(2000, 2);
  Write(dir_ / "test.csv", test);
  std::vector<bool> labels;
  for (size_t i = test.find('\n'); i + 1 < test.size(); i = test.find('\n', i + 1)) {
    labels.push_back(test[i + 1] == '1');
  }
  for (const std::string& type : BlockNames(Block::Kind::kModelType)) {
    const std::string model = fmt::format(".model={{type='{}'}}", type);
    Train(type, SequenceFor(type, 2) +
                    Settings{"phases.join" + model, "phases.update" + model, "data.eval=test.csv"});
    const double auc = Reports(type, "eval").at(0).Number("auc");
    EXPECT_GT(auc, 0.72) << type;
    EXPECT_NEAR(ExactAuc(Predict(Export(type), "test.csv"), labels), auc, 1e-4) << type;
  }
}

TEST_F(Learning, OnlyPairsAndCrossesLearnAnExclusiveOr) {
  Random random(1);
  std::string text = "y,a,b\n";
  for (int row = 0; row < 6000; ++row) {
    const uint64_t bits = random.Next();
    text += fmt::format("{},{},{}\n", (bits ^ bits >> 1) & 1, bits & 1, bits >> 1 & 1);
  }
  Write(dir_ / "train.csv", text);
  Write(dir_ / "job.toml",
        "data = { label = 'y', train = 'train.csv' }\ntrain.pass_rows = 3000\n"
        "features = [{ columns = ['a', 'b'], kind = 'sparse' }]\n[[phases]]\nmodel.type = 'lr'\n");
  Train("lr");
  Train("fm", {"phases.train.model.type=fm"});
  Train("cross", {"features.0.kind=cross"});
  EXPECT_EQ(Inspect("lr").Text("tables.ids.dim"), "0");
  EXPECT_LT(Reports("lr", "train").back().Number("auc"), 0.6);
  EXPECT_GT(Reports("fm", "train").back().Number("auc"), 0.99);
  EXPECT_GT(Reports("cross", "train").back().Number("auc"), 0.99);
  EXPECT_GT(Inspect("cross", "a*b=0*1").Number("row.weight"), 0);
}

TEST_F(Learning, HeadsLearnTheirTrueRatesEvenFromSampledRows) {
  Write(dir_ / "job.toml", kFunnelJob);
  Write(dir_ / "new.csv", "ad,shop\n0,0\n1,1\n");
  for (const int keep : {1, 4}) {
    const std::string run = fmt::format("run{}", keep);
    Write(dir_ / "train.csv", Funnel(40'000, keep));
    Train(run, {fmt::format("data.negative_sample_rate={}", 1.0 / keep)});
    const std::string text = Succeed({"predict", Export(run), "new.csv"});
    const std::vector<std::string_view> lines = Split(text, '\n');
    EXPECT_EQ(lines[0], "click,buy,saved,buy|click");
    std::vector<double> scores;
    for (const std::string_view line : {lines[1], lines[2]}) {
      for (const std::string_view cell : Split(line, ',')) {
        scores.push_back(std::stod(std::string(cell)));
      }
    }
    ExpectClose(scores, {0.2, 0.02, 0.18, 0.1, 0.6, 0.3, 0.34, 0.5}, 0, 0.025);
    EXPECT_NEAR(scores[5], scores[4] * scores[7], 1e-6);

    const std::vector<Fields> reports = Reports(run, "train");
    ASSERT_EQ(reports.size(), 9U);
    EXPECT_EQ(reports[7].Text("head"), "buy");
    EXPECT_NEAR(reports[6].Number("copc"), 1, 0.02);
    EXPECT_NEAR(reports[7].Number("conditional.examples"),
                reports[6].Number("examples") * reports[6].Number("actual_ctr"), 0.5);
  }
}

TEST_F(Learning, AWeightCountsLikeCopiesAndAShowColumnFeedsTheCounts) {
  Write(dir_ / "job.toml",
        "data = { label = 'y', train = 'train.csv' }\ntrain = { epochs = 20, mode = 'sync' }\n"
        "features = [{ columns = 'a', kind = 'sparse' }]\n[[phases]]\nmodel.type = "
        "'lr'\noptimizer.learning_rate = 0\n");
  Write(dir_ / "copies.csv", "y,a\n1,p\n1,p\n1,p\n0,p\n0,q\n0,q\n");
  Write(dir_ / "train.csv", "y,a,w\n1,p,3\n0,p,1\n0,q,2\n1,q,0\n");
  Train("copies", {"data.train=copies.csv"});
  Train("weights", {"data.weight=w", "data.show=w"});
  ExpectClose(Predict(Export("weights")), Predict(Export("copies")));
  for (const char* name : {"auc", "logloss", "actual_ctr", "rmse"}) {
    EXPECT_NEAR(Reports("weights", "train").back().Number(name),
                Reports("copies", "train").back().Number(name), 1e-6);
  }
  EXPECT_EQ(Inspect("weights", "a=p").Number("row.show"), 80);
}

TEST_F(Learning, DropoutPenaltiesAndSchedulesKeepSyncRunsExact) {
  Prepare(TwoPhaseJob(), 2048);
  const Settings all = {"phases.update.model.dropout=0.3", "phases.join.l2=0.01",
                        "tables.ids.l2=0.01", "train.warmup_steps=5",
                        "phases.update.clip_norm=0.01"};
  const auto train = [&](const std::string& run, Settings settings) {
    settings.insert(settings.begin(), {"train.pass_rows=512", "train.served_phase=join",
                                       "train.decay=cosine", "train.decay_steps=20"});
    Train(run, settings);
    return Predict(Export(run));
  };
  const std::vector<double> plain = train("plain", {});
  for (const std::string& setting : all) EXPECT_NE(train(setting, {setting}), plain) << setting;

  Settings half = all;
  half.emplace_back("train.max_passes=2");
  train("resumed", half);
  EXPECT_EQ(train("resumed", all), train("unbroken", all));
  // Clipping is the one that looks at a worker's own batch.
  Settings one(all.begin(), all.end() - 1);
  const std::vector<double> two = train("two", one);
  one.insert(one.end(), {"train.workers=1", "train.batch_size=64"});
  ExpectClose(train("one", one), two, 0, 1e-5);
}

TEST(Schedule, WarmsUpThenDecays) {
  const auto scales = [](Schedule::Decay decay) {
    std::vector<double> values;
    for (const uint64_t step : {1, 4, 6, 8, 12, 99}) {
      values.push_back(RateScale({4, decay, 8, 0.0625}, step));
    }
    return values;
  };
  ExpectClose(scales(Schedule::Decay::kNone), {0.25, 1, 1, 1, 1, 1});
  ExpectClose(scales(Schedule::Decay::kLinear), {0.25, 1, 0.765625, 0.53125, 0.0625, 0.0625});
  ExpectClose(scales(Schedule::Decay::kCosine), {0.25, 1, 0.8627063, 0.53125, 0.0625, 0.0625});
  ExpectClose(scales(Schedule::Decay::kExponential), {0.25, 1, 0.5, 0.25, 0.0625, 0.0625});
}

TEST_F(Learning, ARateOfZeroAtTheEndOfADecayFreezesEverything) {
  Prepare(OnePhaseJob(), 2000);
  for (const std::string mode : {"sync", "async"}) {
    const auto train = [&](int passes) {
      Train(mode, {"train.mode=" + mode, "train.decay=linear", "train.decay_steps=5",
                   "train.decay_to=0", fmt::format("train.max_passes={}", passes)});
      return Inspect(mode, "site=site0").Text("row.weight");
    };
    const std::string early = train(1);
    EXPECT_NE(early, "0.0");
    EXPECT_EQ(train(4), early);
  }
}

TEST_F(Learning, EarlyStoppingKeepsAndExportsTheBestPass) {
  Prepare(OnePhaseJob(), 2000);
  Write(dir_ / "test.csv", ClickLog(2000, 2));
  const Settings job = {"data.eval=test.csv",        "train.epochs=100",
                        "train.pass_rows=2000",      "train.patience=3",
                        "train.stop_metric=logloss", "checkpoint.keep=1",
                        "checkpoint.every_passes=0"};
  const std::string summary = Succeed(TrainCommand("run", job));
  const std::vector<Fields> evaluations = Reports("run", "eval");
  ASSERT_TRUE(evaluations.size() > 4 && evaluations.size() < 20);
  const size_t best = evaluations.size() - 3;
  for (const Fields& each : evaluations) {
    EXPECT_GE(each.Number("logloss"), evaluations[best - 1].Number("logloss"));
  }
  EXPECT_THAT(summary, HasSubstr(fmt::format(" at run/checkpoints/pass-{:08}\n", best)));
  EXPECT_EQ(Must(Disk().List(dir_ / "run/checkpoints")).size(), 2U);
  EXPECT_EQ(Inspect("run").Number("best.pass"), best);
  EXPECT_EQ(Inspect(Export("run")).Number("passes"), best);

  // It decides the same across resumes, and a run that has stopped stays so.
  Settings part = job;
  part.push_back(fmt::format("train.max_passes={}", best + 1));
  for (const Settings& settings : {part, job, job}) Train("resumed", settings);
  EXPECT_EQ(Reports("resumed", "eval").size(), evaluations.size());
  EXPECT_TRUE(ExportedFiles("resumed") == ExportedFiles("run"));

  for (const std::string change : {"data.eval=train.csv", "train.stop_metric=auc"}) {
    part.back() = change;
    ExpectFailure(TrainCommand("run", part), 2,
                  {change.substr(0, change.find('=')) + " has changed"});
  }
}

TEST_F(Learning, APassThatIsEvaluatedAfterItWasSavedCanBeTheBest) {
  Prepare(OnePhaseJob(), 3000);
  Write(dir_ / "test.csv", ClickLog(2000, 2));
  Settings job = {"train.pass_rows=1000", "checkpoint.every_passes=1", "train.max_passes=2"};
  Train("run", job);
  job.insert(job.end(), {"data.eval=test.csv", "train.patience=3"});
  EXPECT_THAT(Succeed(TrainCommand("run", job)), HasSubstr(" at run/checkpoints/pass-00000002\n"));
  EXPECT_EQ(Inspect("run").Number("best.pass"), 2);
}

TEST(GroupedExamples, WorkedExample) {
  GroupedExamples users;
  const std::vector<std::tuple<uint64_t, float, bool>> examples = {
      {1, 0.95, true},  {2, 0.62, true},  {1, 0.35, false},
      {3, 0.15, false}, {2, 0.75, false}, {1, 0.65, false}};
  for (const auto& [user, score, label] : examples) users.Add({user, score, label ? 1.0 : 0.0, 1});
  const GroupAuc auc = users.ComputeAuc();
  EXPECT_EQ(auc.groups, 2U);
  ExpectClose(std::vector{*auc.mean, *auc.weighted}, {0.5, 0.6});
  EXPECT_FALSE(GroupedExamples().ComputeAuc().mean);
}

TEST_F(Learning, UsersSlicesAndDumpsAgreeWithTheScores) {
  Prepare(OnePhaseJob(), 1000);
  Write(dir_ / "test.csv", ClickLog(3000, 2));
  Train("run", {"data.eval=test.csv", "metrics.user=site", "metrics.slice_by=['position']",
                "train.mode=async", "dump={train=true, eval=true, fields=['site', 'position']}"});
  const std::string dump = Read(dir_ / "run/dumps/eval.pass-00000002.csv");
  const std::vector<std::string_view> lines = Split(dump, '\n');
  const std::vector<double> scores = Predict(Export("run"), "test.csv");
  ASSERT_EQ(lines.size(), 3002U);
  EXPECT_EQ(lines[0], "row,clicked_label,clicked_score,site,position");
  std::map<std::string_view, std::pair<std::vector<double>, std::vector<bool>>> groups;
  for (size_t row = 1; row <= 3000; ++row) {
    const std::vector<std::string_view> cells = Split(lines[row], ',');
    EXPECT_EQ(cells[0], std::to_string(row));
    EXPECT_NEAR(std::stod(std::string(cells[2])), scores[row - 1], 1e-6);
    for (const std::string_view group : {cells[3], cells[4]}) {
      groups[group].first.push_back(std::stod(std::string(cells[2])));
      groups[group].second.push_back(cells[1] == "1");
    }
  }
  const Fields report = Reports("run", "eval").at(0);
  double users = 0, rows = 0, sum = 0, weighted = 0;
  for (const auto& [name, group] : groups) {
    const double auc = ExactAuc(group.first, group.second);
    if (!name.starts_with("site")) {
      EXPECT_NEAR(report.Number(fmt::format("slices.position.{}.auc", name)), auc, 2e-4);
      EXPECT_EQ(report.Number(fmt::format("slices.position.{}.examples", name)),
                group.first.size());
    } else if (!std::isnan(auc)) {
      users += 1;
      rows += group.first.size();
      sum += auc;
      weighted += auc * group.first.size();
    }
  }
  ExpectClose(std::vector{report.Number("users"), report.Number("uauc"), report.Number("wuauc")},
              {users, sum / users, weighted / rows});

  // Training rows are dumped in input order although they were shuffled.
  const std::string second = Read(dir_ / "run/dumps/train-train.pass-00000002.csv");
  const std::string input = Read(dir_ / "train.csv");
  EXPECT_THAT(
      std::string(Split(second, '\n')[1]),
      ::testing::MatchesRegex(fmt::format("501,.*,{},.", Split(Split(input, '\n')[501], ',')[3])));
}

TEST_F(Learning, DumpsKeepTextAsTextAndGoWithARestart) {
  Write(dir_ / "job.toml", Replaced(OnePhaseJob(), "[data]", "[data]\nspelling = 'exact'"));
  std::string text = "id,clicked,user,ad,site,tags,price,position\n\"x,\"\"\n\",1,u,a,\xff,,1,1\n";
  for (int row = 0; row < 399; ++row) text += fmt::format("id{},0,u,a,\"s\"\"\",,1,1\n", row);
  Write(dir_ / "train.csv", text);
  Train("run", {"data.row_id=id", "dump.train=true", "metrics.slice_by=site"});
  const std::string path = dir_ / "run/dumps/train-train.pass-00000001.csv";
  EXPECT_THAT(Read(path),
              ::testing::StartsWith("id,clicked_label,clicked_score\n\"x,\"\"\n\",1,0."));
  EXPECT_EQ(Reports("run", "train").at(0).Text("slices.site.s\".examples"), "399");

  Succeed({"train", "job.toml", "--output", "run", "--restart", "--set",
           "dump={train=true, one_in=4}"});
  EXPECT_NEAR(Split(Read(path), '\n').size(), 100, 25);
  EXPECT_EQ(ReadTree(dir_ / "run/tensorboard").size(), 1U);
  Succeed(
      {"train", "job.toml", "--output", "run", "--restart", "--set", "metrics.tensorboard=false"});
  EXPECT_FALSE(Stat(dir_ / "run/dumps").exists());
  EXPECT_FALSE(Stat(dir_ / "run/tensorboard").exists());
}

TEST_F(Learning, EventFilesAreTensorFlowRecords) {
  Prepare(OnePhaseJob(), 100);
  Train("run");
  const Tree files = ReadTree(dir_ / "run/tensorboard");
  ASSERT_EQ(files.size(), 1U);
  EXPECT_THAT(files.begin()->first, HasSubstr("tfevents"));
  // The length of the first record, 24, and its masked CRC-32C, as in TensorFlow's own files.
  EXPECT_THAT(files.begin()->second,
              ::testing::StartsWith(std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22", 12)));
  EXPECT_THAT(files.begin()->second, HasSubstr("train/train/clicked/auc"));
}

}  // namespace
}  // namespace psctl::test
