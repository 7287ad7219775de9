// Following folders of logs.
#include <csignal>
#include <filesystem>

#include "engine/base/text.h"
#include "tests/support/click_log.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Not;

class Online : public OnlineTest {
 protected:
  // Of each pass's last phase: "SPLIT:EXAMPLES".
  Words Passes(const std::string& run, const std::string& phase = "train") {
    Words passes;
    for (const Fields& line : Reports(run, "train", phase)) {
      passes.push_back(line.Text("split") + ":" + line.Text("examples"));
    }
    return passes;
  }

  static void AwaitLog(Process& process, const std::string& text) {
    Await(process, text, [&] { return process.Peek().err.find(text) != std::string::npos; });
  }
};

TEST(Timetable, NamesAndMinutesAreOneToOne) {
  EXPECT_EQ(ParseDay("19710101"), 365 * kDayMinutes);
  EXPECT_EQ(DayName(*ParseDay("20240228") + kDayMinutes), "20240229");
  EXPECT_EQ(DayName(*ParseDay("21000228") + kDayMinutes), "21000301");
  for (int64_t minute = *ParseDay("19991230"); minute < *ParseDay("20300101"); minute += 9973) {
    EXPECT_EQ(Period::Parse(TimeSplitName(minute)), (Period{minute, minute + 1}));
    const Period stretch = PeriodAt(minute, 1 + minute % 2000);
    EXPECT_TRUE(stretch.Overlaps({minute, minute + 1}));
    EXPECT_EQ(DayName(stretch.begin), DayName(stretch.end - 1));
    EXPECT_EQ(Period::Parse(stretch.ToString()), stretch);
  }
  for (const char* bad : {"", "20230229", "2026011", "20261301", "2026-01-01", "20260101/2400",
                          "20260101/1260", "20260101/600", "20260102..20260101", "20260101.."}) {
    EXPECT_FALSE(Period::Parse(bad)) << bad;
  }
}

TEST_F(Online, TrainsAsTheSameFilesWouldAndEndsEachDayOnce) {
  PrepareLogs(TwoPhaseJob(), 8);
  const Settings common = {"tables.ids.accessor.show_click_decay_rate=0.5",
                           "tables.ids.accessor.delete_threshold=0.1"};
  Train("online", common + Settings{"online.end_day=20260101"});
  Train("online", common + Settings{"online.end_day='20260102'"});
  EXPECT_THAT(Run(TrainCommand("online", common + Settings{"online.end_day=20260102"})).err,
              HasSubstr("already finished"));
  EXPECT_EQ(Inspect("online").Text("days"), "2");
  EXPECT_EQ(Inspect("online").Text("next_split"), "20260103/0000");
  EXPECT_EQ(Versions("online"), "1b 2d 3d 4b 5d 6d 7d 8b");
  EXPECT_THAT(Succeed({"check", "job.toml"}), HasSubstr("train: 1600 rows, files 8"));

  Write(dir_ / "job.toml", TwoPhaseJob());
  Train("files",
        common + Settings{"data.train=logs", "train.pass_rows=200", "train.passes_per_day=4"});
  EXPECT_TRUE(ExportedFiles("online") == ExportedFiles("files"));
  ExpectFailure(TrainCommand("online", {"data.train=logs"}), 2, {"has trained online"});
}

TEST_F(Online, WaitsForEachMarkerAndNeverReadsOne) {
  PrepareLogs(OnePhaseJob(), 0);
  Write(dir_ / "job.toml", Replaced(Read(dir_ / "job.toml"), "start_day = 20260101\n", ""));
  const Words command = TrainCommand(
      "run",
      {"online.done_marker=data.done", "online.splits_per_pass=3", "online.end_day=20260102"});
  const auto finish = [this](size_t split) {
    Write(dir_ / ("logs/" + Split(split) + "/rows"), ClickLog(10 + split, split));
    Write(dir_ / ("logs/" + Split(split) + "/data.done"), "not, a, row\n\"");
  };
  Process first(dir_.path(), command);
  AwaitLog(first, "waiting for a folder");
  Write(dir_ / ("logs/" + Split(1) + "/rows"), "half a li");
  AwaitLog(first, "logs/20260101/0600/data.done");
  for (const size_t split : {2, 3, 4, 1}) finish(split);
  AwaitLog(first, "published run/exports/00000002-base");
  AwaitLog(first, "logs/20260102/0600/data.done");
  first.Signal(SIGTERM);
  EXPECT_THAT(first.Wait().err, HasSubstr("resumes from run/checkpoints/pass-00000002"));

  for (const size_t split : {5, 6, 7}) finish(split);
  Succeed(command);
  EXPECT_THAT(Passes("run"), ElementsAre("20260101/0600:23", "20260101/1800:13", "20260102/0000:45",
                                         "20260102/1800:17"));
}

TEST_F(Online, GoesOnPastMissingAndEmptySplitsAndLeavesLateOnes) {
  PrepareLogs(OnePhaseJob(), 1);
  WriteSplit(Split(2), "");
  Write(dir_ / ("logs/" + Split(3) + "/_SUCCESS"), "");
  WriteSplit("20990101/0000", ClickLog(5, 1));  // Too far ahead to say anything.
  Process job(dir_.path(),
              TrainCommand("run", {"online.missing_after_seconds=0.1", "online.end_day=20260103"}));
  AwaitLog(job, "split 20260101/0600 is missing");
  AwaitLog(job, "20260102/0000/_SUCCESS");
  WriteSplit(Split(1), ClickLog(50, 1));
  WriteSplit(Split(4), ClickLog(70, 1));
  AwaitLog(job, "split 20260101/0600 came after it was given up");
  for (const char* day : {"20260102", "20260103"}) {
    Write(dir_ / fmt::format("logs/{}/_SUCCESS", day), "");
  }
  ASSERT_EQ(job.Wait().status, 0);
  const Words passes = Passes("run");
  ASSERT_EQ(passes.size(), 12U);
  EXPECT_THAT(Words(passes.begin(), passes.begin() + 6),
              ElementsAre("20260101/0000:200", "20260101/0600:0", "20260101/1200:0",
                          "20260101/1800:0", "20260102/0000:70", "20260102/0600:0"));
  EXPECT_EQ(Reports("run", "train")[1].Text("auc"), "null");
  EXPECT_EQ(Inspect("run").Text("days"), "3");
  EXPECT_EQ(Versions("run"), "1b 2b 3d 4b 5b");
}

TEST_F(Online, OneMisdatedFolderGivesNothingUp) {
  PrepareLogs(OnePhaseJob(), 1);
  WriteSplit("20260105/0000", "");
  Process job(dir_.path(),
              TrainCommand("run", {"online.missing_after_seconds=0.1", "online.end_day=20260101"}));
  AwaitLog(job, "split 20260105/0000 is done, but 20260101/0600 is not");
  // One that is near gives up the split before it.
  for (const size_t split : {1, 3}) WriteSplit(Split(split), ClickLog(50, split));
  ASSERT_EQ(job.Wait().status, 0);
  EXPECT_THAT(Passes("run"), ElementsAre("20260101/0000:200", "20260101/0600:50", "20260101/1200:0",
                                         "20260101/1800:50"));
}

TEST_F(Online, ABadRowEndsARunThatHasHadNoRowsAndCanBeSkipped) {
  PrepareLogs(OnePhaseJob(), 4);
  WriteSplit(Split(0), "");
  WriteSplit(Split(1), "");
  WriteSplit(Split(2), ClickLog(3, 1) + "maybe,u,a,s,,1,1\n");
  const Settings settings = {"online.end_day=20260101", "publish.every_passes=0",
                             "checkpoint.every_passes=0"};
  const Outcome failed = Run(TrainCommand("run", settings));
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, HasSubstr("20260101/1200/part-0.csv:5: column \"clicked\""));
  EXPECT_EQ(Inspect("run").Text("passes"), "2");
  Train("run", settings + Settings{"online.skip=20260101/1234"});
  EXPECT_EQ(Passes("run").at(2), "20260101/1200:0");
  EXPECT_EQ(Versions("run"), "1b");
}

TEST_F(Online, FindsTheFormatAndNeedsNoMarkerForFoldersThatComeWhole) {
  Write(dir_ / "job.toml", R"(
    data = {train = "logs"}
    online = {split_minutes = 1440, done_marker = "", end_day = 20260102}
    features = [{columns = "features", kind = "sparse"}]
    phases = [{model = {type = "lr"}}])");
  Write(dir_ / "logs/20260101/0000/a", "1 3:1 10:0.5\n0 4:1 11:1\n");
  Write(dir_ / "logs/20260102/0000/deeper/b.gz", Gzip("0 3:1 12:1\n"));
  Train("run");
  EXPECT_EQ(Inspect("run").Number("tables.ids.keys"), 5);
}

TEST_F(Online, MistakesAreNamed) {
  PrepareLogs(TwoPhaseJob(), 1);
  for (const auto& [setting, part] : std::vector<std::pair<std::string, std::string>>{
           {"online.end_day=20260230", "online.end_day: expected a day"},
           {"online.end_day=20251231", "before online.start_day"},
           {"online.skip=noon", "online.skip: \"noon\" is not like"},
           {"online.done_marker=../x", "the name of a file"},
           {"online.split_minute=5", "\"split_minutes\""},
           {"data.train=['a', 'b']", "one mounted directory"},
           {"data.train=nowhere", "nowhere is not a directory"},
           {"train.pass_rows=5", "online.splits_per_pass"},
           {"train.passes_per_day=5", "midnight"},
           {"publish.after_phase=jion", "one of join, update"},
           {"publish.recovery_passes=2", "set min_rows"},
           {"publish.accept=noon", "publish.accept: \"noon\" is not like"},
           {"publish={gate=false, accept_after_passes=2}", "publish.gate is false"},
           {"online.replay=true", "set train.init_from"},
           {"publish={min_copc=2, max_copc=1}", "publish.max_copc"}}) {
    ExpectFailure(TrainCommand("run", {setting}), 2, {part});
  }
  ExpectFailure(
      TrainCommand("run", {"publish.every_passes=0", "tables.ids.accessor.delta_threshold=1"}), 2,
      {"publishes none"});

  Train("run", {"train.max_passes=1"});
  ExpectFailure(TrainCommand("run", {"online.split_minutes=240"}), 2, {"goes on at 20260101/0600"});
  WriteSplit("20260101/0005", ClickLog(5, 1));
  WriteSplit("20260101/0010", ClickLog(5, 1));
  ExpectFailure(TrainCommand("new"), 1, {"20260101/0005: no split begins at this time"});
}

TEST_F(Online, AClusterRecoversWhileItWaitsAndPublishesWhatOneProcessWould) {
  PrepareLogs(TwoPhaseJob(), 2);
  Write(dir_ / ("logs/" + Split(1) + "/part-1.csv"), ClickLog(77, 9));
  const Settings settings = {"online.end_day=20260102", "checkpoint.keep=8"};
  Processes job(dir_.path(), {2, 2, "run", settings + Settings{"train.workers=1"}});
  job.StartAll();
  Process& first = job[job.Trainer(0)];
  AwaitLog(first, "published run/exports/00000002-delta");
  job.Start(1);
  AwaitLog(first, "resuming from run/checkpoints/pass-00000002");
  WriteSplit(Split(2), "");
  for (size_t i = 3; i < 8; ++i) WriteSplit(Split(i), ClickLog(200, i + 1));
  job.Finish();
  EXPECT_EQ(Versions("run"), "1b 2d 3b 4d 5d 6d 7b");
  for (uint64_t number = 1; number <= 7; ++number) ExpectExact("run", number);
  Train("alone", settings);
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("alone/exports"));
}

// Each pass has 20,000 keys: the same ones, or new ones that either a day's end or a cap evicts.
class Memory : public Online, public ::testing::WithParamInterface<std::string> {};

TEST_P(Memory, StaysFlatOverTwoHundredPassesInTrainerAndServer) {
  if (kSanitized) GTEST_SKIP() << "sanitizers keep freed memory";
  Write(dir_ / "job.toml", R"(
    data = {train = "logs", label = "y"}
    online = {split_minutes = 360, poll_seconds = 0.01}
    publish = {keep = 2}
    train = {batch_size = 50}
    features = [{columns = "ids", kind = "sparse", separator = " ", pooling = "mean"}]
    phases = [{model = {hidden = [4]}}])");
  ASSERT_OK(MakeDirectories(Disk(), dir_ / "logs"));
  const bool same_keys = GetParam() == "seed=1";
  Process trainer(dir_.path(), TrainCommand("run", {GetParam()}));
  ModelServer server(dir_.path(), "run/exports");
  std::array<double, 2> early = {};
  for (size_t pass = 0; pass < 200; ++pass) {
    std::string text = "y,ids";
    for (size_t i = 0; i < 20'000; ++i) {
      text += (i % 100 == 0 ? fmt::format("\n{},", i / 100 % 2) : " ") +
              std::to_string(same_keys ? i : pass * 20'000 + i);
    }
    WriteSplit(TimeSplitName(*ParseDay("20260101") + 360 * pass), text);
    // So that the server has each day's deltas when the next base comes, which is its peak.
    if (pass % 4 >= 2) server.AwaitVersion(std::to_string(pass + 1));
    const std::array peaks = {trainer.PeakResidentBytes(), server.process().PeakResidentBytes()};
    if (pass == 59) early = peaks;
    for (size_t i = 0; pass == 199 && i < peaks.size(); ++i) EXPECT_LT(peaks[i], 1.05 * early[i]);
  }
  EXPECT_LE(server.Metric("psctl_serving_keys{table=\"ids\"}"), same_keys ? 20'000 : 100'000);
}

INSTANTIATE_TEST_SUITE_P(Online, Memory,
                         ::testing::Values("seed=1",
                                           "tables.ids.accessor.delete_after_unseen_days=0",
                                           "tables.ids.max_memory_mib=4"));

}  // namespace
}  // namespace psctl::test
