// Through the binary: where rows come from, bad rows, and `psctl check`.
#include <algorithm>
#include <csignal>

#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

using Input = CommandLineTest;

TEST_F(Input, AFileAsPeopleSaveItGivesTheSameModel) {
  Prepare(OnePhaseJob(), 600);
  Train("clean");
  std::string saved = "\xef\xbb\xbfWeekly clicks\r\n\r\n";
  const std::string clean = Read(dir_ / "train.csv");
  for (const std::string_view line : Split(clean, '\n')) {
    if (line.empty()) continue;
    const std::vector<std::string_view> c = Split(line, ',');
    saved += c[0] == "clicked"
                 ? "Position; PRICE ;Tags;Note;site;ad;user;Clicked\r\n"
                 : fmt::format("{},0;{}.0;{};\"two;\r\nlines\";{};\"{}\"; {};{}\r\n", c[6], c[5],
                               c[4].empty() ? "NULL" : c[4], c[3], c[2], c[1], c[0] == "1");
  }
  Write(dir_ / "saved.txt", Zstd(saved));
  std::string job = "\xff\xfe";
  for (const char c : OnePhaseJob()) {
    job += c == '\n' ? std::string("\r\0\n\0", 4) : std::string{c, '\0'};
  }
  Write(dir_ / "job.toml", job);
  Train("saved", {"data.train=saved.txt"});
  EXPECT_TRUE(ExportedFiles("saved") == ExportedFiles("clean"));
}

TEST_F(Input, APlainFormatNeedNotBeNamed) {
  Write(dir_ / "job.toml",
        "data.train = 'rows'\n[[features]]\ncolumns = ['2', '3']\nkind = 'sparse'\n[[phases]]\n");
  for (const auto& [format, text] :
       std::map<std::string, std::string>{{"libsvm", "1 2:1 3:0.5\n0 3:1\n"},
                                          {"libffm", "1 2:7:1 3:8:1\n0 3:9:1\n"},
                                          {"vw", "1 |2 a |3 b\n-1 |3 c\n"},
                                          {"slot:id", "label:1 2:70 3:80\nlabel:0 3:90\n"},
                                          {"id:slot", "1:label 70:2 80:3\n0:label 90:3\n"},
                                          {"auto", "label|2|3\n1|a|b\n0||c\n"}}) {
    Write(dir_ / "rows", text);
    const Settings label =
        format.find("lib") == 0 || format == "vw" ? Settings() : Settings{"data.label=label"};
    Train(format, label);
    EXPECT_THAT(Read(dir_ / format + "/resolved-job.toml"),
                HasSubstr("format = \"" + format + "\""));
    EXPECT_EQ(Predict(Export(format), "rows").size(), 2U);
  }
  Write(dir_ / "rows", "label,2,3\n1,a,b\n");
  ExpectFailure(TrainCommand("run"), 2, {"data.label: this setting is required"});
}

TEST_F(Input, NothingIsTrainedOnColumnsThatAreNotThere) {
  Write(dir_ / "job.toml", "data = { train = 'rows', format = 'vw' }\n[[phases]]\n");
  Write(dir_ / "rows", "1 |user a\n-1 |user b\n");
  Write(dir_ / "other", "1 |item a\n-1 |item b\n");
  ExpectFailure(TrainCommand("run", {"features=[{columns='usr', kind='sparse'}]"}), 1,
                {"no feature has a value", "\"usr\""});
  const Outcome outcome = Run(TrainCommand(
      "run", {"features=[{columns=['user', 'item'], kind='sparse'}]", "data.eval=other"}));
  EXPECT_THAT(outcome.err, HasSubstr("warning: data.train: no value in 2 rows for \"item\""));
  EXPECT_THAT(outcome.err, HasSubstr("warning: data.eval: no value in 2 rows for \"user\""));
}

TEST_F(Input, EachFileOfTokensMustHaveTheColumns) {
  Write(dir_ / "job.toml",
        "data = { train = 'good', format = 'vw' }\n"
        "features = [{ columns = 'user', kind = 'sparse' }]\n[[phases]]\n");
  Write(dir_ / "good", Join(Words(20, "1 |user a:2\n-1 |user b\n"), ""));
  Write(dir_ / "renamed", Join(Words(20, "1 |User a\n"), ""));
  const Words fault = {"renamed:20: none of the job's features, such as \"user\""};
  ExpectFailure(TrainCommand("a", {"data.train=['good', 'renamed']"}), 1, fault);
  const Outcome outcome = Run(TrainCommand(
      "run", {"data.show=shw", "metrics.user=usr", "dump={train=true, fields='user'}"}));
  EXPECT_THAT(outcome.err,
              HasSubstr("good:40: none of the 40 rows up to here has \"shw\" or \"usr\""));
  EXPECT_THAT(Read(dir_ / "run/dumps/train-train.pass-00000001.csv"),
              ::testing::ContainsRegex(",a:2\n.*,b\n"));
  ExpectFailure({"predict", Export("run"), "renamed"}, 1, fault);
}

TEST_F(Input, SkippingIsOptInCountedAndCapped) {
  Prepare(OnePhaseJob(), 1200);
  Train("clean", {"train.epochs=2"});
  std::string text = Read(dir_ / "train.csv");
  const Words bad = {"1,u1,ad2,sit", std::string("1,u1,ad2,s\0,,1,1", 16),
                     "1,u1,ad2,site3,pets,3,half"};
  for (size_t i = 0; i < bad.size(); ++i) {
    text.insert(text.find('\n', i * 15'000) + 1, bad[i] + "\n");
  }
  Write(dir_ / "train.csv", text);
  ExpectFailure(TrainCommand("strict"), 1, {"train.csv:2: expected 7 cells"});
  ExpectFailure(TrainCommand("run", {"data.max_bad_rows=2"}), 1,
                {"train.csv:", "\"half\"", "one more bad row than the 2"});
  // The count survives a resume, and starts again with each epoch.
  ExpectFailure(TrainCommand("run", {"data.max_bad_rows=2"}), 1, {"one more bad row"});
  Train("run", {"data.max_bad_rows=3", "train.epochs=2"});
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("clean"));
  double skipped = 0;
  for (const Fields& pass : Reports("run", "train")) skipped += pass.Number("skipped");
  EXPECT_EQ(skipped, 6);
  EXPECT_THAT(Run(TrainCommand("again", {"data.max_bad_rows=3"})).err, HasSubstr("a NUL byte"));
  // Scores must line up with rows, so predict never skips.
  ExpectFailure({"predict", Export("run"), "train.csv"}, 1, {"train.csv:2"});
}

TEST_F(Input, DamageToAFileIsNeverSkipped) {
  Prepare(OnePhaseJob(), 300);
  const std::string text = Read(dir_ / "train.csv");
  for (const auto& [name, packed] :
       {std::pair("gzip", Gzip(text)), std::pair("zstd", Zstd(text))}) {
    Write(dir_ / "cut", packed.substr(0, packed.size() - 20));
    ExpectFailure(TrainCommand(name, {"data.train=cut", "data.max_bad_rows=100"}), 1,
                  {"cut:", name, "is cut short"});
  }
  Write(dir_ / "table", "PAR1\x15\x04 and so on");
  ExpectFailure(TrainCommand("run", {"data.train=table"}), 1, {"table: the Parquet"});
  for (const char* start : {"BZh11AY&SY", "BZh91AY&SY"}) {
    Write(dir_ / "packed", start);
    ExpectFailure(TrainCommand("run", {"data.train=packed"}), 1, {"this is a bzip2 file"});
  }
}

TEST_F(Input, AReaderGetsEachNameAsOneArgument) {
  Prepare(OnePhaseJob(), 1200);
  Train("plain");
  const std::string name = "-a $(touch hacked); 'b'.csv";
  Write(dir_ / "logs/" + name, Read(dir_ / "train.csv"));
  Write(dir_ / "reader.sh", "echo \"$2\" >> names; gzip -c train.csv");
  for (const std::string passes : {"1", "9"}) {
    Train("local", {"data.train=logs", "data.command=['cat']", "train.max_passes=" + passes});
  }
  Train("remote",
        {"data.train=s3://bucket/day=1/*", "data.command=['sh', 'reader.sh', 'x', '{}', 'y']"});
  EXPECT_TRUE(ExportedFiles("local") == ExportedFiles("plain"));
  EXPECT_TRUE(ExportedFiles("remote") == ExportedFiles("plain"));
  EXPECT_THAT(Read(dir_ / "names"), ::testing::StartsWith("s3://bucket/day=1/*\n"));
  EXPECT_FALSE(Stat(dir_ / "hacked").exists());
  ExpectFailure(TrainCommand("run", {"data.train=hdfs://cluster/a"}), 2, {"data.command"});
}

TEST_F(Input, AReaderThatFailsFailsTheJob) {
  Prepare(OnePhaseJob(), 100);
  const auto reader = [](const std::string& script) {
    return Settings{fmt::format("data.command=['sh', '-c', '{}']", script),
                    "data.max_bad_rows=100"};
  };
  ExpectFailure(TrainCommand("a", reader("cat $0; exit 1")), 1,
                {"train.csv:102:", "the reader \"sh\" exited with status 1"});
  ExpectFailure(TrainCommand("b", reader("exit 3")), 1, {"train.csv:1", "exited with status 3"});
  ExpectFailure(TrainCommand("c", reader("cat $0; kill -9 $$")), 1, {"ended by signal 9"});
  ExpectFailure(TrainCommand("d", {"data.command=gzip -dc"}), 1,
                {"data.command", "no shell runs it"});
}

TEST_F(Input, AStopDoesNotWaitForAStuckReader) {
  Prepare(OnePhaseJob(), 10);
  Process process(
      dir_.path(),
      TrainCommand("run", {"data.format=csv",
                           "data.command=['sh', '-c', 'echo $$ > pid; exec sleep 900']"}));
  ASSERT_TRUE(process.WaitUntil([this] { return Stat(dir_ / "pid").bytes > 0; }));
  process.Signal(SIGTERM);
  EXPECT_THAT(process.Wait().err, HasSubstr("stopped"));
  EXPECT_NE(kill(std::stoi(Read(dir_ / "pid")), 0), 0);
}

TEST_F(Input, PredictReadsStandardInputAndOtherLayouts) {
  Prepare(OnePhaseJob(), 50);
  Train("run", {"data.format=csv"});
  const std::string model = Export("run");
  const std::string scores = Succeed({"predict", model, "train.csv"});
  std::string text = Read(dir_ / "train.csv");
  std::replace(text.begin(), text.end(), ',', '\t');
  Write(dir_ / "packed", Gzip(text));
  EXPECT_EQ(Process(dir_.path(), {"predict", model, "-"}, {.input = "packed"}).Wait().out, scores);
  Write(dir_ / "bare", text.substr(text.find('\n') + 1));
  EXPECT_EQ(
      Succeed({"predict", model, "bare", "--set",
               "data.columns=['clicked', 'user', 'ad', 'site', 'tags', 'price', 'position']"}),
      scores);
  ExpectFailure({"predict", model, "bare", "--set", "tables.ids.dim=3"}, 2,
                {"cannot be set for a model"});

  Write(dir_ / "ids.csv", "id,user,ad,site,tags,price,position\n\"a,\"\"b\",,,,,,\n");
  ExpectFailure({"predict", model, "ids.csv", "--ids"}, 2, {"data.row_id"});
  EXPECT_THAT(Succeed({"predict", model, "ids.csv", "--ids", "--set", "data.row_id=id"}),
              ::testing::MatchesRegex("id,clicked\n\"a,\"\"b\",0\\.[0-9]+\n"));
}

TEST_F(Input, WhatCouldShiftScoresIsReported) {
  Prepare(OnePhaseJob(), 50);
  Train("run", {"data.columns=['clicked', 'user', 'ad', 'site', 'tags', 'price', 'position']"});
  const std::string model = Export("run");
  const std::string header = "user,ad,site,tags,price,position\n";
  Write(dir_ / "short", "u,a,s,t,1,1\n");
  EXPECT_THAT(
      Run({"predict", model, "short"}).err,
      HasSubstr("short:1: 6 cells, so taking these as the job's columns without the label"));
  for (const char* second : {"ad,user,site,tags,price,position", "AD,USER,SITE,TAGS,PRICE,POSITION",
                             " ad , user , site , tags , price , position "}) {
    Write(dir_ / "joined", fmt::format("{}u,a,s,t,1,1\n{}\n", header, second));
    ExpectFailure({"predict", model, "joined"}, 1, {"joined:3: a second header"});
  }
  Write(dir_ / "stray", header + "\"u,a,s,t,1,1\nu,a,s,t,1,1\nu,a,s,t,1,1\nu\",a,s,t,1,1\n");
  EXPECT_THAT(Run({"predict", model, "stray"}).err,
              HasSubstr("stray:2: a quoted cell runs to line 5"));
}

TEST_F(Input, CheckProfilesWithoutWriting) {
  Write(dir_ / "job.toml", TwoPhaseJob());
  Write(dir_ / "train.csv",
        "clicked,user,ad,site,tags,price,position\n1,a,x,,p|q|p,5,1\n0,b,x,,,0,2\n0,a,,,q,,3\n0,c,"
        "x,,,5,4\n");
  const Fields report(Succeed({"check", "job.toml", "--json"}));
  EXPECT_EQ(report.Text("train.rows"), "4");
  EXPECT_EQ(report.Number("train.label_rates.clicked"), 0.25);
  const auto feature = [&report](int i) {
    const auto field = [&](const char* name) {
      return report.Text(fmt::format("features.{}.{}", i, name));
    };
    return Join({field("name"), field("coverage"), field("distinct"), field("ids_per_row")}, " ");
  };
  EXPECT_EQ(feature(0), "price 0.75 2 null");
  EXPECT_EQ(report.Text("features.0.min") + " " + report.Text("features.0.max"), "0.0 5.0");
  EXPECT_EQ(feature(2), "user 1.0 3 1.0");
  EXPECT_EQ(feature(3), "ad 0.75 1 0.75");
  EXPECT_EQ(feature(5), "tags 0.5 2 1.0");
  EXPECT_EQ(report.Text("tables.ids.keys"), "6");
  EXPECT_GT(report.Number("memory.total"),
            report.Number("memory.tables") + report.Number("memory.nets"));
  EXPECT_THAT(report.Text("warnings.0"), HasSubstr("no value in 4 rows for \"site\""));
  EXPECT_THAT(report.Text("warnings.1"), HasSubstr("only seen empty tables"));
  EXPECT_THAT(Succeed({"check", "job.toml", "--rows", "2"}),
              HasSubstr("train: the first 2 rows, files 1, clicked 50.00% positive\n"));
  EXPECT_THAT(Must(Disk().List(dir_.path())), ::testing::ElementsAre("job.toml", "train.csv"));

  Write(dir_ / "test.csv", ClickLog(10, 2) + "oops\n");
  ExpectFailure({"check", "job.toml", "--set", "data.eval=test.csv"}, 1, {"test.csv:12"});
  ExpectFailure({"check", "job.toml", "--set", "train.wrokers=2"}, 2, {"workers"});
  std::string many = "clicked,user,ad,site,tags,price,position\n";
  for (int row = 0; row <= 10'000; ++row) many += fmt::format("0,{},,,,1,1\n", row);
  Write(dir_ / "train.csv", many);
  for (const char* command : {"check", "train"}) {
    ExpectFailure(
        {command, "job.toml", "--set", "metrics.slice_by=user", "--set", "train.pass_rows=20000"},
        1, {"limit of 10000 values"});
  }
  ExpectFailure({"check", "job.toml", "--rows", "-1"}, 2, {"--rows"});
}

}  // namespace
}  // namespace psctl::test
