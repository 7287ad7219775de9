// An online job among stray files, outages and late splits, and what its operator sees of them.
#include <csignal>
#include <filesystem>

#include "engine/base/clock.h"
#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/logs.h"
#include "tests/support/pyarrow.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class OnlineFault : public OnlineTest {
 protected:
  static void AwaitText(Process& process, const std::string& text) {
    Await(process, text, [&] { return process.Peek().err.find(text) != std::string::npos; });
  }

  // "SPLIT CAUSE"
  Words LostSplits(const std::string& run) {
    Words lost;
    for (const Fields& line : Reports(run, "lost_split")) {
      lost.push_back(line.Text("split") + " " + line.Text("cause"));
    }
    return lost;
  }

  Words Monitored(const Settings& settings) const {
    return TrainCommand("run", settings) + Words{"--metrics", monitor_.ToString()};
  }

  Reply Get(const std::string& path) const {
    HttpClient client(monitor_);
    return client.connected() ? client.Ask(HttpClient::Request("GET", path)) : Reply();
  }

  void AwaitHealth(Process& process, int status, const std::string& text) const {
    Await(process, text, [&] {
      const Reply reply = Get("/healthz");
      return reply.status == status && reply.body.find(text) != std::string::npos;
    });
  }

  double Metric(const std::string& name) const {
    const std::string page = Get("/metrics").body;
    const std::string start = fmt::format("\npsctl_trainer_{} ", name);
    return std::stod(page.substr(page.find(start)).substr(start.size()));
  }

  const Address monitor_ = {OwnHost(), 9100};
};

TEST_F(OnlineFault, LeftoversAndStrayNamesArePassedOver) {
  PrepareLogs(OnePhaseJob(), 4);
  Write(dir_ / "job.toml", Replaced(Read(dir_ / "job.toml"), "start_day = 20260101\n", ""));
  Train("clean", {"online.end_day=20260101"});
  const std::string split = dir_ / ("logs/" + Split(1));
  for (const char* name :
       {"/part-0.csv.tmp", "/part-0.csv._COPYING_", "/part-1.inprogress", "/x.tmp/a"}) {
    Write(split + name, ClickLog(200, 2));
  }
  Write(split + "/manifest.json", R"({"files": ["part-0.csv"]})");
  Write(split + "/part-0.csv.crc", "\x01\x02");
  for (const char* name :
       {"README", "20260102", "20251231", "20260101/notes.txt", "2026-01-01/0000/a"}) {
    Write(dir_ / "logs/" + name, "stray");
  }
  WriteSplit("20260101/0605", ClickLog(5, 1));
  WriteSplit("20160101/0000", ClickLog(5, 1));
  const Outcome outcome = Run(TrainCommand("run", {"online.end_day=20260101"}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("part-0.csv.tmp looks like a writer's leftover"));
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("clean"));
  EXPECT_THAT(LostSplits("run"), ElementsAre("20160101/0000 misnamed", "20260101/0605 misnamed"));

  // The same goes for plain directories and patterns, unless a pattern asks for leftovers.
  Write(dir_ / "job.toml", OnePhaseJob());
  for (const std::string ending : {"", "/part*", "/part*.tmp"}) {
    EXPECT_THAT(Succeed({"check", "job.toml", "--set", "data.train=logs/" + Split(1) + ending}),
                HasSubstr("train: 200 rows, files 1"));
  }
}

TEST_F(OnlineFault, AnOutageOfTheLogsIsWaitedOut) {
  PrepareLogs(OnePhaseJob(), 2);
  Process job(dir_.path(), Monitored({"online.end_day=20260101", "online.grace_seconds=0",
                                      "online.missing_after_seconds=0"}));
  AwaitHealth(job, 200, "waiting for " + dir_ / "logs/20260101/1200/_SUCCESS");
  std::filesystem::rename(dir_ / "logs", dir_ / "away");
  AwaitHealth(job, 503, "logs: cannot list: No such file or directory");
  // A link to itself fails in another way than by absence.
  std::filesystem::create_symlink("logs", dir_ / "logs");
  AwaitHealth(job, 503, "Too many levels of symbolic links");
  for (const size_t split : {2, 3}) {
    Write(dir_ / ("away/" + Split(split) + "/part-0.csv"), ClickLog(200, split + 1));
    Write(dir_ / ("away/" + Split(split) + "/_SUCCESS"), "");
  }
  std::filesystem::remove(dir_ / "logs");
  std::filesystem::rename(dir_ / "away", dir_ / "logs");
  ASSERT_EQ(job.Wait().status, 0);
  EXPECT_EQ(CountExamples("run", "train"), 800);
  EXPECT_THAT(LostSplits("run"), IsEmpty());
}

TEST_F(OnlineFault, ASplitThatCannotBeReadIsSetAsideByName) {
  PrepareLogs(OnePhaseJob(), 8);
  WriteSplit(Split(2), ClickLog(300, 1) + "maybe,u,a,s,,1,1\n");
  WriteSplit(Split(4), Gzip(ClickLog(300, 1)).substr(0, 900));
  WriteSplit(Split(7), "other,columns\n1,2\n");
  std::filesystem::create_symlink("nowhere", dir_ / ("logs/" + Split(5) + "/part-1.csv"));
  const Settings settings = {"online.end_day=20260102", "online.grace_seconds=0.05",
                             "online.splits_per_pass=2"};
  const Outcome outcome = Run(TrainCommand("run", settings));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("split 20260101/1200 is set aside: " +
                                     dir_ / "logs/20260101/1200/part-0.csv:302"));
  const Words lost = {"20260101/1200 unreadable", "20260102/0000 unreadable",
                      "20260102/0600 unreadable", "20260102/1800 unreadable"};
  EXPECT_EQ(LostSplits("run"), lost);
  EXPECT_EQ(CountExamples("run", "train"), 800);
  TrainOn({1, 2, "cluster", settings + Settings{"train.workers=1"}});
  EXPECT_EQ(LostSplits("cluster"), lost);
  EXPECT_TRUE(ExportedFiles("cluster") == ExportedFiles("run"));
}

TEST_F(OnlineFault, ALaterSplitOfParquetShowsThatTheLogsGoOn) {
  if (!HasPyarrow()) GTEST_SKIP() << "this needs pyarrow";
  PrepareLogs(OnePhaseJob(), 4);
  SucceedInShell(Pyarrow() + R"( - logs/*/*/part-0.csv <<'END'
import os, sys, pyarrow.csv, pyarrow.parquet
for path in sys.argv[1:]:
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(path), path.replace(".csv", ".parquet"))
    os.remove(path)
END
)");
  std::filesystem::resize_file(dir_ / ("logs/" + Split(1) + "/part-0.parquet"), 100);
  Process job(dir_.path(),
              TrainCommand("run", {"online.end_day=20260101", "online.grace_seconds=0.05"}));
  AwaitText(job, "split 20260101/0600 is set aside");
  ASSERT_EQ(job.Wait().status, 0);
  EXPECT_EQ(LostSplits("run"), Words{"20260101/0600 unreadable"});
}

TEST_F(OnlineFault, NoSplitIsGivenUpWhileNoneCanBeRead) {
  PrepareLogs(OnePhaseJob(), 1);
  for (const size_t split : {1, 2}) WriteSplit(Split(split), "renamed,columns\n1,2\n");
  Process job(dir_.path(), Monitored({"online.end_day=20260101", "online.grace_seconds=0"}));
  AwaitHealth(job, 503, "split 20260101/0600 cannot be read");
  EXPECT_EQ(Metric("lost_splits_total"), 0);
  for (const size_t split : {1, 2, 3}) {
    WriteSplit(Split(split), ClickLog(200, split + 1));
    AwaitText(job, fmt::format("pass {} ({}) train", split + 1, Split(split)));
  }
  ASSERT_EQ(job.Wait().status, 0);
  EXPECT_EQ(CountExamples("run", "train"), 800);
}

TEST_F(OnlineFault, ADaysMarkerThatComesEarlyGivesNothingUp) {
  PrepareLogs(OnePhaseJob(), 1);
  Write(dir_ / "logs/20260101/_SUCCESS", "");
  Process job(dir_.path(), TrainCommand("run", {"online.end_day=20260101"}));
  for (const size_t split : {1, 2, 3}) {
    AwaitText(job, Split(split) + "/_SUCCESS");
    WriteSplit(Split(split), ClickLog(200, split + 1));
  }
  ASSERT_EQ(job.Wait().status, 0);
  EXPECT_EQ(CountExamples("run", "train"), 800);
}

TEST_F(OnlineFault, ALateSplitIsOnRecordAfterARestartAndARewindTrainsIt) {
  PrepareLogs(OnePhaseJob(), 8);
  std::filesystem::remove_all(dir_ / ("logs/" + Split(1)));
  Write(dir_ / "logs/20260101/_SUCCESS", "");
  Train("run", {"online.end_day=20260101", "online.grace_seconds=0.05"});
  WriteSplit(Split(1), ClickLog(200, 2));
  EXPECT_THAT(Run(TrainCommand("run", {"train.max_passes=5"})).err,
              HasSubstr("split 20260101/0600 came after it was given up"));
  Train("run", {"train.max_passes=5"});
  EXPECT_THAT(LostSplits("run"), ElementsAre("20260101/0600 missing", "20260101/0600 late"));
  Succeed({"rewind", "run", "--to", "1"});
  Train("run", {"train.max_passes=5"});
  EXPECT_EQ(CountExamples("run", "train"), 1000);
  EXPECT_THAT(LostSplits("run"), IsEmpty());
}

TEST_F(OnlineFault, AnyHourOfTheLastDayCanBeUndone) {
  PrepareLogs(OnePhaseJob(), 0);
  const int64_t start = *ParseDay("20260101");
  for (int64_t i = 0; i < 54; ++i) WriteSplit(TimeSplitName(start + 30 * i), ClickLog(20, i));
  const auto passes = [](int count) {
    return Settings{"online.split_minutes=30", fmt::format("train.max_passes={}", count)};
  };
  // The run's very first hour, six hours later.
  Train("run", passes(14));
  ExpectFailure({"rewind", "run", "--skip", "20251231"}, 2, {"the run began at 20260101/0000"});
  EXPECT_THAT(Succeed({"rewind", "run", "--skip", "20260101/0000..20260101/0059"}),
              HasSubstr("pass-00000000"));
  Train("run", passes(54));
  EXPECT_LE(Must(Disk().List(dir_ / "run/checkpoints")).size(), 28U + 9U);

  // It is 03:00 on the second day.
  ExpectFailure({"rewind", "run", "--skip", "20260101/0230"}, 2,
                {"no checkpoint from before that"});
  EXPECT_THAT(Succeed({"rewind", "run", "--skip", "20260101/2130"}),
              HasSubstr("from run/checkpoints/pass-00000042"));
  EXPECT_THAT(Succeed({"rewind", "run", "--skip", "20260101/0300"}),
              HasSubstr("from run/checkpoints/pass-00000006"));
  Train("run", passes(54));
  Train("clean",
        passes(54) +
            Settings{
                "publish.every_passes=0", "checkpoint.keep_hours=0",
                "online.skip=['20260101/0000..20260101/0059', '20260101/0300', '20260101/2130']"});
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("clean"));
}

TEST_F(OnlineFault, AnOperatorSeesHowFarTrainingIsAndWhatItWaitsFor) {
  PrepareLogs(OnePhaseJob(), 3);
  WriteSplit(Split(3), WithConstant(ClickLog(200, 4), "clicked", "1"));
  Process job(dir_.path(), Monitored({}));
  AwaitHealth(job, 200, "20260102/0000/_SUCCESS; the gate is shut, because pass 4");
  EXPECT_EQ(Metric("state{state=\"waiting_for_split\"}"), 1);
  EXPECT_EQ(Metric("passes"), 4);
  EXPECT_EQ(Metric("examples"), 600);
  Await(job, "the checkpoint", [&] { return Metric("checkpoint_passes") == 4; });
  EXPECT_EQ(Metric("version"), 4);
  EXPECT_EQ(Metric("gate_open"), 0);
  EXPECT_EQ(Metric("rejected_passes_total"), 1);
  const double now = SystemClock().UnixTime();
  EXPECT_NEAR(Metric("lag_seconds"), now - 60 * static_cast<double>(*ParseDay("20260102")), 600);
  EXPECT_NEAR(Metric("checkpoint_age_seconds"), 300, 300);

  WriteSplit(Split(5), ClickLog(200, 6));
  AwaitHealth(job, 503, "split 20260102/0600 is done, but 20260102/0000 is not");
  EXPECT_EQ(Metric("stalled"), 1);
  WriteSplit(Split(4), ClickLog(200, 5));
  AwaitHealth(job, 200, "20260102/1200/_SUCCESS\n");
  EXPECT_EQ(Metric("gate_open"), 1);

  job.Signal(SIGTERM);
  const std::string log = job.Wait().err;
  const std::string stamp = "20[0-9]{2}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z trainer 0";
  for (const std::string_view line : Lines(log)) {
    EXPECT_THAT(std::string(line),
                ::testing::MatchesRegex(fmt::format("{0}: .*|psctl: stopped.* \\[{0}\\]", stamp)));
  }
}

TEST_F(OnlineFault, AHungReaderIsAStallInEveryMode) {
  PrepareLogs(OnePhaseJob(), 1);
  for (const std::string mode : {"sync", "collective"}) {
    Process job(dir_.path(),
                Monitored({"train.mode=" + mode, "train.workers=1", "metrics.stall_seconds=0.3",
                           "data.format=csv", "data.command=['sh', '-c', 'sleep 600']"}));
    AwaitHealth(job, 503, "s while reading " + dir_ / "logs/20260101/0000/part-0.csv");
    EXPECT_EQ(Metric("state{state=\"reading\"}"), 1);
    AwaitText(job, "warning: no progress for");
    job.Signal(SIGTERM);
    EXPECT_EQ(job.Wait().status, 1);
  }
}

TEST_F(OnlineFault, ARankCanBeMonitoredToo) {
  PrepareLogs(OnePhaseJob(), 1);
  Process rank(dir_.path(), Monitored({"train.mode=collective"}));
  AwaitHealth(rank, 200, "waiting for " + dir_ / "logs/20260101/0600");
}

TEST_F(OnlineFault, ADeadServerIsAStallUntilItIsBack) {
  PrepareLogs(OnePhaseJob(), 1);
  Processes job(dir_.path(), {1, 1, "run", {}});
  job.Start(0);
  job.Start(1, {"--metrics", monitor_.ToString()});
  AwaitHealth(job[1], 200, "waiting for " + dir_ / "logs/20260101/0600");
  EXPECT_THAT(job[0].Peek().err, HasSubstr("Z server 0: "));
  job.Kill(0);
  AwaitHealth(job[1], 503, "server 0");
  EXPECT_EQ(Metric("state{state=\"recovering\"}"), 1);
  job.Start(0);
  AwaitHealth(job[1], 200, "waiting for " + dir_ / "logs/20260101/0600");
}

}  // namespace
}  // namespace psctl::test
