// psctl init, psctl eval, and rows that are held out.
#include <cmath>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/logs.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

class Init : public ClusterTest {
 protected:
  // Writes job.toml anew, and returns its features as "COLUMN:KIND".
  std::string Draft(const std::string& file, const std::string& label, const Words& more = {}) {
    Write(dir_ / "job.toml", Succeed(Words{"init", file, "--label", label} + more));
    const Job job = Must(ParseJob(Read(dir_ / "job.toml")));
    Words kinds;
    for (const DenseFeature& feature : job.dense) {
      kinds.push_back(fmt::format("{}:{}", feature.column, feature.width));
    }
    for (const Slot& slot : job.slots) {
      if (!slot.name.ends_with(".bin")) kinds.push_back(slot.name + slot.sources[0].separator);
    }
    return Join(kinds, " ");
  }
};

// Nothing in the names helps.
std::string NamelessLog(uint64_t seed) {
  Random random(seed);
  std::string text = "y,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o\n";
  for (uint64_t row = 0; row < 8000; ++row) {
    const uint64_t age = 18 + random.Below(60);
    const uint64_t user = 5000 + random.Below(300);
    const auto views = static_cast<uint64_t>(std::exp(7 * random.Uniform()));
    const uint64_t kind = Mix(random.Below(1 + random.Below(1 + random.Below(40)))) % 97;
    const double logit =
        static_cast<double>(age) / 20 - 3.5 + static_cast<double>(Mix(user) % 100) / 50 - 1;
    const bool y = random.Uniform() < 1 / (1 + std::exp(-logit));
    text +=
        fmt::format("{:d},{},{},{},{},{},{},{},{:.2f},t{}|t{},\"[{}, 0.5]\",{},{},7,,name{}\n", y,
                    age, user, views, kind, row + 1, random.Next(), 1'700'000'000 + 200 * row,
                    random.Uniform(), random.Below(9), random.Below(9), random.Uniform(),
                    y ? 1 + random.Uniform() : random.Uniform(),
                    y && random.Below(10) == 0 ? random.Below(90) + 1 : 0, user);
  }
  return text;
}

TEST_F(Init, TellsEachKindOfColumnByItsValues) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    Write(dir_ / "log.csv", NamelessLog(seed));
    EXPECT_EQ(Draft("log.csv", "y"), "a:1 c:1 h:1 j:2 b d i| g.hour g.weekday");
  }
  const std::string said = Run({"init", "log.csv", "--label", "y"}).err;
  for (const char* line :
       {"\"e\": it is different in every row", "\"f\": it is different in every row",
        "\"k\": it gives the label away", "\"l\": it gives the label away",
        "\"m\": it never varies", "\"n\": it has no values", "\"o\": it says the same as \"b\""}) {
    EXPECT_THAT(said, HasSubstr(std::string("left out ") + line));
    EXPECT_THAT(Read(dir_ / "job.toml"), HasSubstr(line));
  }
  Train("run");
  Write(dir_ / "later.csv", NamelessLog(9));
  EXPECT_GT(Fields(Succeed({"eval", "run", "later.csv", "--json"})).Number("auc"), 0.72);
}

// Users either have their own favourite items, or all like the same. A brand only repeats what its
// items say.
std::string LogOfHabits(bool own_favourites) {
  Random random(1);
  std::string text = "y,user,item,brand\n";
  for (int row = 0; row < 50'000; ++row) {
    const uint64_t user = random.Below(100);
    const uint64_t item = random.Below(50);
    const bool is_liked = Mix(item + (own_favourites ? 50 * user : 0)) % 3 == 0;
    text += fmt::format("{:d},u{},i{},b{}\n", random.Uniform() < (is_liked ? 0.8 : 0.2), user, item,
                        Mix(item) % 3);
  }
  return text;
}

TEST_F(Init, PlansManyEpochsOnlyWhereIdsInteract) {
  Write(dir_ / "log.csv", LogOfHabits(false));
  Draft("log.csv", "y");
  EXPECT_EQ(Must(ParseJob(Read(dir_ / "job.toml"))).tables[0].weight_decay, 0);
  Write(dir_ / "log.csv", LogOfHabits(true));
  Draft("log.csv", "y");
  EXPECT_GT(Must(ParseJob(Read(dir_ / "job.toml"))).tables[0].weight_decay, 0);
  Train("run");
  double best = 0;
  for (const Fields& report : Reports("run", "eval")) best = std::max(best, report.Number("auc"));
  EXPECT_GT(best, 0.75);
}

TEST_F(Init, KeepsTheBatchesOfDeepFmSmall) {
  Random random(1);
  std::string text = "y,site\n";
  for (int row = 0; row < 300'000; ++row) {
    text += fmt::format("{},s{}\n", random.Below(2), random.Below(9));
  }
  Write(dir_ / "a.csv", text);
  EXPECT_EQ(Draft("a.csv", "y"), "site");
  EXPECT_THAT(Read(dir_ / "job.toml"), AllOf(HasSubstr("deepfm"), HasSubstr("batch_size = 128\n")));
}

TEST_F(Init, GivesAQuantityItsTask) {
  Random random(1);
  std::string text = "share,stars,seconds,stray,buy,ad\n";
  for (int row = 0; row < 3000; ++row) {
    text += fmt::format("{},{},{:.0f},{},{},a{}\n", random.Uniform(), 1 + random.Below(5),
                        std::exp(12 * random.Uniform() - 4), row == 7 ? 9 : random.Below(2),
                        row % 3 == 0 ? std::to_string(random.Below(2)) : "", random.Below(9));
  }
  Write(dir_ / "log.csv", text);
  Draft("log.csv", "share", {"--label", "stars", "--label", "seconds", "--label", "buy"});
  Words tasks;
  for (const Head& head : Must(ParseJob(Read(dir_ / "job.toml"))).heads) {
    tasks.emplace_back(head.task_name());
  }
  EXPECT_EQ(tasks, (Words{"soft", "regression", "tweedie", "binary"}));
  Train("run", {"train.epochs=1"});
  ExpectFailure({"init", "log.csv", "--label", "stray"}, 1, {"3 distinct values", "data.positive"});
  EXPECT_THAT(Succeed({"init", "log.csv", "--label", "stray", "--set", "data.task=tweedie"}),
              HasSubstr("task = \"tweedie\""));
}

TEST_F(Init, BoundsALabelThatAFewOutliersWouldDecide) {
  const auto log = [](uint64_t seed, bool has_outliers) {
    Random random(seed);
    std::string text = "seconds,video\n";
    for (int row = 0; row < 10'000; ++row) {
      const uint64_t video = random.Below(10);
      const uint64_t seconds = random.Below(2) * random.Below(1 + 20 * video);
      text += fmt::format("{},v{}\n", has_outliers && row % 4000 == 7 ? 2'592'000 : seconds, video);
    }
    return text;
  };
  Write(dir_ / "clean.csv", log(2, false));
  EXPECT_THAT(Succeed({"init", "clean.csv", "--label", "seconds"}), Not(HasSubstr("max_label")));
  Write(dir_ / "log.csv", log(1, true));
  Draft("log.csv", "seconds");
  Train("run");
  const Fields scores(Succeed({"eval", "run", "clean.csv", "--json"}));
  EXPECT_GT(scores.Number("r2"), 0.1);
  EXPECT_NEAR(scores.Number("copc"), 1, 0.1);
  EXPECT_THAT(Run(TrainCommand("raw", {"data={train='log.csv', label='seconds', task='tweedie'}",
                                       "train={}"}))
                  .err,
              HasSubstr("if they are mistakes, set max_label"));
}

// `cell` writes x, of which the label is a noisy function.
std::string LogWithMeasure(const std::function<std::string(double x, int row)>& cell,
                           char delimiter = ',') {
  Random random(1);
  std::string text = fmt::format("y{0}x{0}site\n", delimiter);
  for (int row = 0; row < 2000; ++row) {
    const double x = 3000 * random.Uniform();
    text += fmt::format("{1:d}{0}\"{2}\"{0}s{3}\n", delimiter, 4000 * random.Uniform() < x,
                        cell(x, row), random.Below(5));
  }
  return text;
}

TEST_F(Init, AFewTextsAmongNumbersCountAsNoValue) {
  for (const std::string text : {"#DIV/0!", "inf", "-", "None", "3.4e38"}) {
    for (const int digits : {0, 9}) {
      Write(dir_ / "log.csv", LogWithMeasure([&](double x, int row) {
              return row == 1500 ? text : fmt::format("{:.{}f}", x, digits);
            }));
      EXPECT_EQ(Draft("log.csv", "y"), "x:1 site") << text;
      EXPECT_THAT(Succeed({"check", "job.toml"}), HasSubstr(" 99.9% "));
    }
  }
}

TEST_F(Init, NumbersWithMarksAreReadOrNamed) {
  const auto with_commas = [](double x, int /*row*/) {
    std::string text = fmt::format("{:.3f}", x);
    std::ranges::replace(text, '.', ',');
    return text;
  };
  Write(dir_ / "log.csv", LogWithMeasure(with_commas, ';'));
  EXPECT_EQ(Draft("log.csv", "y"), "x:1 site");
  EXPECT_THAT(Read(dir_ / "job.toml"), HasSubstr("decimal = \",\""));

  for (const auto& [format, cause] :
       {std::pair("{0},{1:03}", "is ambiguous"), std::pair("${0},{1:03}.50", "units or marks"),
        std::pair("{0}.{1}%", "units or marks")}) {
    Write(dir_ / "log.csv", LogWithMeasure([form = format](double x, int row) {
            return fmt::format(fmt::runtime(form), 1 + static_cast<int>(x) / 100, row % 999);
          }));
    EXPECT_EQ(Draft("log.csv", "y"), "site") << format;
    EXPECT_THAT(Read(dir_ / "job.toml"), HasSubstr(cause));
  }
}

TEST_F(Init, WeakerSignsOfALeakAreWarnedOf) {
  Random random(1);
  std::string text = "y,stay,why_not\n";
  for (int row = 0; row < 3000; ++row) {
    const bool y = random.Below(5) == 0;
    const bool stays = y ? random.Below(2) == 0 : random.Below(200) == 0;
    text += fmt::format("{:d},{},{}\n", y, stays ? random.Uniform() : 0,
                        !y && random.Below(2) == 0 ? "price" : "");
  }
  Write(dir_ / "log.csv", text);
  const std::string said = Run({"init", "log.csv", "--label", "y"}).err;
  EXPECT_THAT(said, HasSubstr("\"stay\" may give the label away"));
  EXPECT_THAT(said, HasSubstr("\"why_not\" may give the label away"));
  EXPECT_EQ(Draft("log.csv", "y"), "stay:1 why_not");
}

TEST_F(Init, OnlyColumnsThatEveryFileHasAreUsed) {
  SucceedInShell("mkdir logs");
  Write(dir_ / "logs/1.csv", "y,\"site\r\nname\",old\r\n1,a,b\r\n0,b,a\r\n");
  Write(dir_ / "logs/2.csv", "y,new,\"site\nname\"\n1,a,b\n0,b,a\n");
  EXPECT_EQ(Draft("logs", "y"), "site\nname");
  EXPECT_THAT(Read(dir_ / "job.toml"), HasSubstr("1.csv lacks it"));
  EXPECT_THAT(Read(dir_ / "job.toml"), HasSubstr("2.csv lacks it"));
  EXPECT_THAT(Succeed({"check", "job.toml"}), HasSubstr("4 rows"));
}

TEST_F(Init, FormatsOfTokensGetOneFeature) {
  for (const char* format : {"{} {}:1 99:0.5\n", "{} 0:{}:1 1:99:0.5\n", "{} |a u{} |b x\n"}) {
    std::string text;
    for (int row = 0; row < 600; ++row) {
      text += fmt::format(fmt::runtime(format), row % 2, row % 10);
    }
    Write(dir_ / "log.txt", text);
    EXPECT_EQ(Draft("log.txt", "label"), "features");
    Succeed({"train", "job.toml", "--output", "run", "--restart"});
    EXPECT_GT(Fields(Succeed({"eval", "run", "log.txt", "--json"})).Number("auc"), 0.99);
  }
  Write(dir_ / "log.txt", "click:1 1:7001 2:88\n");
  ExpectFailure({"init", "log.txt", "--label", "click"}, 1, {"configs/formats"});
}

TEST_F(Init, JsonIsUtf8WhateverTheEncodingOfTheOtherFiles) {
  Write(dir_ / "log.csv", "y,city\n1,Z\xfcrich\n0,Bern\n1,Z\xfcrich\n0,Bern\n");
  Draft("log.csv", "y", {"--set", "data.encoding=latin1"});
  Train("run");
  Write(dir_ / "new.csv", "city\nZ\xfcrich\n");
  Write(dir_ / "new.jsonl", R"({"city": "Zürich", "unused": [-Infinity, NaN]})");
  EXPECT_EQ(Succeed({"predict", "run", "new.jsonl"}), Succeed({"predict", "run", "new.csv"}));
}

TEST_F(Init, ReadsFilesAsTheyCome) {
  const std::string log = ClickLog(500, 1);
  const std::string rows = log.substr(log.find('\n') + 1);
  Write(dir_ / "bare.csv", rows);
  EXPECT_EQ(Draft("bare.csv", "1"), "c6:1 c7:1 c2 c3 c4 c5|");
  Train("numbered");
  EXPECT_EQ(Draft("bare.csv", "click"), "c6:1 c7:1 c2 c3 c4 c5|");

  const auto in_words = [](std::string_view cell) { return cell == "1" ? ">50K" : "<=50K"; };
  Write(dir_ / "words.csv",
        "A title\n\n" + RewriteColumn(log, "clicked", in_words) + ",u,a,s,,1,1\n");
  Draft("words.csv", "Clicked");
  Train("words");
  EXPECT_LT(Reports("words", "train")[0].Number("actual_ctr"), 0.4);

  Write(dir_ / "odd.csv", "y::\"a\"\"\x1b]b\"::{1..3}\n1::\xfc::1\n0::x::2\n");
  ExpectFailure({"init", "odd.csv", "--label", "y"}, 1, {"data.delimiter"});
  const Words delimiter = {"--set", "data.delimiter='::'"};
  ExpectFailure(Words{"init", "odd.csv", "--label", "y"} + delimiter, 1,
                {"odd.csv:2", "data.encoding"});
  EXPECT_EQ(Draft("odd.csv", "y", delimiter + Words{"--set", "data.encoding=latin1"}), "a\"\x1b]b");
  Train("odd");

  Write(dir_ / "rows.jsonl",
        "{\"y\": true, \"u\": {\"age\": 1.5}, \"t\": [\"a\"]}\n{\"y\": false, \"t\": [\"b\", "
        "\"c\"]}\n");
  EXPECT_EQ(Draft("rows.jsonl", "y"), "u.age:1 t");
  Write(dir_ / "rows.svm", "1 3:0.5 7:1\n-1 2:1\n");
  EXPECT_EQ(Draft("rows.svm", "label"), "features");
  Train("libsvm");

  Write(dir_ / "two.csv", ClickLog(2000, 1, true));
  Draft("two.csv", "clicked", {"--label", "converted"});
  Train("two");
  EXPECT_EQ(Lines(Succeed({"eval", "two", "two.csv"})).size(), 2U);
}

TEST_F(Init, NamesMistakesAndReplacesNothing) {
  Prepare("# mine", 300);
  ExpectFailure({"init", "train.csv", "--label", "clicked", "--to", "job.toml"}, 2,
                {"job.toml exists"});
  EXPECT_EQ(Read(dir_ / "job.toml"), "# mine");
  ExpectFailure({"init", "train.csv", "--label", "clickd"}, 2,
                {"no column \"clickd\"", "\"clicked\""});
  ExpectFailure({"init", "train.csv", "--label", "site"}, 1, {"a label has two", "data.positive"});
  ExpectFailure({"init", "train.csv"}, 2, {"--label"});
  Write(dir_ / "none.csv", WithConstant(ClickLog(300, 1), "clicked", "0"));
  ExpectFailure({"init", "none.csv", "--label", "clicked"}, 1, {"negative in all of 300"});

  Write(dir_ / "jobs/keep", "");
  Succeed({"init", "train.csv", "--label", "clicked", "--to", "jobs/first.toml"});
  Succeed({"train", "jobs/first.toml"});
}

using Evaluating = OnlineTest;

TEST_F(Evaluating, GivesTrainingsMetricsForEveryKindOfModelAndChangesNothing) {
  Prepare(TwoPhaseJob(), 2000);
  Write(dir_ / "test.csv", ClickLog(700, 2));
  Train("run", {"data.eval=test.csv", "data.weight=position",
                "metrics={user='user', slice_by='position'}", "publish={gate=false}"});
  const std::string exported = Export("run/exports");
  const Tree before = ReadTree(dir_ / "run");
  const Fields trained = Reports("run", "eval").back();
  for (const std::string& model : Words{"run", "run/checkpoints/pass-00000004", "run/exports",
                                        VersionPath("run", 4), exported}) {
    const Fields measured(Succeed({"eval", model, "test.csv", "--json"}));
    EXPECT_EQ(measured.all().size() + 1, trained.all().size());
    for (const auto& [name, text] : measured.all()) {
      if (name == "seconds" || text == trained.Text(name)) continue;
      EXPECT_NEAR(measured.Number(name), trained.Number(name), 1e-4) << model << " " << name;
    }
  }
  EXPECT_TRUE(ReadTree(dir_ / "run") == before);
  EXPECT_THAT(Succeed({"eval", "run", "test.csv", "--slice-by", "site"}),
              HasSubstr("\n  site=site3: auc"));
  EXPECT_NE(Fields(Succeed({"eval", "run", "test.csv", "--json", "--set", "data.weight="}))
                .Text("logloss"),
            trained.Text("logloss"));
  Write(dir_ / "unlabelled.csv", "user,ad,site,tags,price,position\nu,a,s,,1,1\n");
  ExpectFailure({"eval", "run", "unlabelled.csv"}, 1, {"no column is named \"clicked\""});
}

TEST_F(Evaluating, AServerKeepsTheCheckpointOfARunThatDoesNotPublish) {
  Prepare(OnePhaseJob(), 1500);
  Train("run", {"train.max_passes=2"});
  const std::vector<double> scores = Predict(Export("run"));
  EXPECT_EQ(Predict("run"), scores);
  const ModelServer server(dir_.path(), "run");
  Train("run");
  const Reply reply = server.Post("/predict", RowsAsJson(Read(dir_ / "train.csv")));
  EXPECT_EQ(reply.Scores(), scores);
  EXPECT_EQ(reply.Version(), "pass-00000002");
}

TEST_F(Evaluating, HeldOutRowsAreNeverTrainedOnAndAllOthersAre) {
  Write(dir_ / "job.toml", OnePhaseJob());
  int number = 0;
  const auto numbered = [&number](std::string_view /*cell*/) { return std::to_string(++number); };
  for (const int part : {1, 2, 3}) {
    Write(dir_ / fmt::format("logs/{}.csv", part),
          RewriteColumn(ClickLog(400, part), "user", numbered));
  }
  const auto dumped = [this](const std::string& files) {
    return SucceedInShell("cut -d, -f1 " + files + " | grep -v user | sort -n");
  };
  for (const std::string from : {"random", "end"}) {
    const Settings job = {
        "data.train=logs",  "data.validation=0.4",          "data.validation_from=" + from,
        "data.row_id=user", "dump={train=true, eval=true}", "train.pass_rows=250"};
    Train(from, job + Settings{"train.max_passes=1"});
    TrainOn({2, 2, from, job + Settings{"train.workers=1"}});
    const std::string held_out = from + "/dumps/eval.pass-00000003.csv";
    EXPECT_EQ(dumped(fmt::format("{}/dumps/train* {}", from, held_out)),
              SucceedInShell("seq 1200"));
    EXPECT_EQ(dumped(held_out), dumped(from + "/dumps/eval.pass-00000001.csv"));
    EXPECT_NEAR(Reports(from, "eval").back().Number("examples"), 480, 40);
  }
  EXPECT_EQ(dumped("end/dumps/eval.pass-00000003.csv"), SucceedInShell("seq 721 1200"));
}

TEST_F(Evaluating, HeldOutRowsChooseTheModelAndDataEvalOnlyMeasuresIt) {
  Prepare(OnePhaseJob(), 2000);
  Write(dir_ / "test.csv", ClickLog(300, 2));
  const Settings job = {"data.validation=0.2", "train.epochs=50", "train.patience=1"};
  Train("alone", job);
  Train("both", job + Settings{"data.eval=test.csv"});
  EXPECT_TRUE(ExportedFiles("both") == ExportedFiles("alone"));
  const size_t epochs = Reports("alone", "eval").size();
  EXPECT_LT(epochs, 50U);
  EXPECT_EQ(Reports("alone", "eval").back().Number("epoch"), epochs);
  EXPECT_EQ(Reports("both", "validation").size(), epochs);
  EXPECT_EQ(Reports("both", "eval").back().Number("examples"), 300);
}

}  // namespace
}  // namespace psctl::test
