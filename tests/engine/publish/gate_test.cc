// The default gate, on made-up logs and on real ones.
#include <cstdlib>

#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/formats/line_reader.h"
#include "engine/publish/gate_series.h"
#include "tests/support/click_log.h"
#include "tests/support/logs.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class DefaultGate : public OnlineTest {
 protected:
  static std::string Hour(size_t number) {
    return TimeSplitName(*ParseDay("20260101") + 60 * static_cast<int64_t>(number));
  }

  void WriteHours(const std::vector<std::string>& logs) {
    for (size_t i = 0; i < logs.size(); ++i) WriteSplit(Hour(i), logs[i]);
    hourly_ = {"online.split_minutes=60", fmt::format("train.max_passes={}", logs.size())};
  }

  static std::vector<std::string> CleanHours(size_t count, size_t rows = 400) {
    std::vector<std::string> logs(count);
    for (size_t i = 0; i < count; ++i) logs[i] = ClickLog(rows, i + 1);
    return logs;
  }

  // The passes that were rejected, or whose version was held back.
  std::vector<size_t> Holds(const std::string& run) {
    std::vector<size_t> passes;
    for (const Fields& hold : Reports(run, "hold")) passes.push_back(std::stoul(hold.Text("pass")));
    return passes;
  }

  Settings hourly_;
};

TEST(GateSeries, NoiseAloneIsNeverFarOutWhateverTheRateAndSize) {
  Random random(1);
  for (const double rate : {0.001, 0.03, 0.5, 0.99}) {
    GateSeries series;
    double largest = 0;
    for (int pass = 0; pass < 1000; ++pass) {
      PassProfile::Share share = {0, 1 + random.Below(pass % 2 == 0 ? 30 : 3000)};
      for (uint64_t row = 0; row < share.whole; ++row) {
        share.part += random.Uniform() < rate ? 1 : 0;
      }
      const Observation observation = Observation::OfShare(share);
      largest = std::max(largest, std::abs(Deviation(series, observation)));
      AddObservation(observation, 96, &series);
    }
    EXPECT_LT(largest, 4.5) << rate;
    EXPECT_GT(std::abs(Deviation(series, Observation::OfShare({250, 1000}))), 6) << rate;
  }
}

TEST_F(DefaultGate, ABadHourIsNamedAndLeavesNoTraceInAnyVersion) {
  std::vector<std::string> logs = CleanHours(16);
  const std::map<size_t, std::pair<std::string, std::string>> faults = {
      {3, {WithConstant(logs[3], "clicked", "1"), "a rate of 1 for label \"clicked\", where 0.2"}},
      {5, {WithConstant(logs[5], "clicked", "0"), "a rate of 0 for label \"clicked\""}},
      {7, {WithConstant(logs[7], "site", ""), "0% of rows with a value for \"site\", where 100%"}},
      {9, {WithRespeltIds(logs[9], "ad"), "0% of the ids of \"ad\" known to the model"}},
      {11,
       {WithConstant(logs[11], "price", ""),
        "0% of rows differing from the one before in \"price\""}},
      {15, {WithConstant(logs[15], "clicked", "1"), "a rate of 1"}}};
  Words skips;
  for (const auto& [hour, fault] : faults) {
    logs[hour] = fault.first;
    skips.push_back(Quote(Hour(hour)));
  }
  for (const std::string& job : {OnePhaseJob(), TwoPhaseJob()}) {
    const std::string run = job == OnePhaseJob() ? "one" : "two";
    PrepareLogs(job, 0);
    WriteHours(logs);
    // The history must survive a resume.
    Train(run, hourly_ + Settings{"train.max_passes=7"});
    const Outcome outcome = Run(TrainCommand(run, hourly_));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("warning: pass 8 (20260101/0700) had 0% of rows"));
    ASSERT_THAT(Holds(run), ElementsAre(4, 6, 8, 10, 12, 16));
    for (const Fields& hold : Reports(run, "hold")) {
      EXPECT_THAT(hold.Text("reason"),
                  HasSubstr(faults.at(std::stoul(hold.Text("pass")) - 1).second));
    }
    Train(run + "-skipping",
          hourly_ + Settings{"publish.gate=false", "online.skip=[" + Join(skips, ",") + "]"});
    EXPECT_EQ(Versions(run), Versions(run + "-skipping"));
    EXPECT_TRUE(ExportedFiles(run + "/exports") == ExportedFiles(run + "-skipping/exports"));
  }
  Train("off", hourly_ + Settings{"publish.gate=false"});
  EXPECT_EQ(CountExamples("off", "join"), 16 * 400);
  Train("vouched", hourly_ + Settings{"publish.accept=" + Hour(7)});
  EXPECT_THAT(Holds("vouched"), ::testing::Not(::testing::Contains(8)));
}

TEST_F(DefaultGate, AChangeThatLastsIsTakenUpButOneLabelAloneNeverIs) {
  PrepareLogs(OnePhaseJob(), 0);
  std::vector<std::string> logs = CleanHours(30, 200);
  for (size_t hour = 6; hour < 30; ++hour) logs[hour] = WithRespeltIds(logs[hour], "site");
  for (size_t hour = 18; hour < 28; ++hour) logs[hour] = WithConstant(logs[hour], "clicked", "1");
  WriteHours(logs);
  EXPECT_THAT(Run(TrainCommand("run", hourly_)).err, HasSubstr("so training takes it up"));
  EXPECT_THAT(Holds("run"),
              ElementsAre(7, 8, 9, 10, 11, 12, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28));
  EXPECT_EQ(Inspect("run/exports").Number("passes"), 30);
  EXPECT_EQ(Inspect("run/exports").Number("examples"), 14 * 200);
}

TEST_F(DefaultGate, ColumnsThatFollowTheClockAreNoFault) {
  PrepareLogs(OnePhaseJob(), 0);
  std::vector<std::string> logs = CleanHours(30, 200);
  for (size_t hour = 0; hour < logs.size(); ++hour) {
    logs[hour] = WithConstant(logs[hour], "site", "day" + std::to_string(hour / 24));
    logs[hour] = WithConstant(logs[hour], "position", hour < 24 ? "1" : "0");
  }
  WriteHours(logs);
  Train("run", hourly_);
  EXPECT_THAT(Holds("run"), IsEmpty());
}

TEST_F(DefaultGate, LabelsThatBelongToOtherRowsAreRejected) {
  PrepareLogs(OnePhaseJob(), 0);
  std::vector<std::string> logs = CleanHours(14, 3000);
  Random random(1);
  logs[12] = RewriteColumn(logs[12], "clicked", [&](std::string_view /*cell*/) {
    return random.Uniform() < 0.27 ? "1" : "0";
  });
  WriteHours(logs);
  Train("run", hourly_);
  ASSERT_THAT(Holds("run"), ElementsAre(13));
  EXPECT_THAT(Reports("run", "hold")[0].Text("reason"), HasSubstr("where a constant has"));

  // A bound on AUC rejects such a pass too, where the history is too short to.
  logs[2] = logs[12];
  logs.resize(4);
  WriteHours(logs);
  Train("bound", hourly_ + Settings{"publish.min_auc=0.55"});
  EXPECT_THAT(Reports("bound", "hold").back().Text("reason"), HasSubstr("below publish.min_auc"));
  EXPECT_EQ(CountExamples("bound", "train"), 9000);
}

TEST_F(DefaultGate, AModelThatTrainingHasRuinedIsNotPublished) {
  PrepareLogs(OnePhaseJob(), 0);
  WriteHours(CleanHours(5, 1000));
  Train("run", hourly_ + Settings{"train.max_passes=3"});
  const Outcome outcome =
      Run(TrainCommand("run", hourly_ + Settings{"tables.ids.optimizer.learning_rate=300"}));
  EXPECT_THAT(
      outcome.err,
      HasSubstr(
          "nothing is published after pass 4, because pass 4 (20260101/0300) had a log loss"));
  EXPECT_EQ(Versions("run"), "1b 2d 3d");
}

TEST_F(DefaultGate, EveryModeRejectsTheSamePass) {
  PrepareLogs(OnePhaseJob(), 0);
  std::vector<std::string> logs = CleanHours(6);
  logs[4] = WithRespeltIds(logs[4], "site");
  WriteHours(logs);
  for (const std::string mode : {"async", "geo", "collective"}) {
    Train(mode, hourly_ + Settings{"train.mode=" + mode, "train.workers=1"});
    EXPECT_THAT(Holds(mode), ElementsAre(5)) << mode;
  }
  TrainOn({1, 2, "cluster", hourly_ + Settings{"train.workers=1"}});
  EXPECT_THAT(Holds("cluster"), ElementsAre(5));
}

class GateOnRealLogs : public DefaultGate {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("PSCTL_TEST_DATA");
    if (folder == nullptr || !Stat(folder).exists()) {
      GTEST_SKIP() << "set PSCTL_TEST_DATA to the folder of real data to run this test";
    }
    data_ = folder;
  }

  // The rows of both files in the order of a column of whole numbers, each with that number.
  std::multimap<uint64_t, std::string> ReadInOrder(const std::string& set, size_t column) {
    std::multimap<uint64_t, std::string> rows;
    for (const char* name : {"train", "test"}) {
      const std::string path = fmt::format("{}/{}/{}.csv.gz", data_, set, name);
      for (LineReader lines = Must(LineReader::Open(Must(Disk().OpenInput(path)), path));
           Must(lines.Next());) {
        if (lines.number() == 1) {
          header_ = std::string(lines.line()) + "\n";
        } else {
          rows.emplace(*ParseUnsigned(psctl::Split(lines.line(), ',')[column]), lines.line());
        }
      }
    }
    Write(dir_ / "job.toml", Read(PSCTL_SOURCE_DIR "/configs/" + set + ".toml"));
    return rows;
  }

  void ExpectOnlyFaultsHeld(std::vector<std::string> logs, const std::string& label,
                            const std::string& blank, const std::string& respelt) {
    const Settings settings = {"data.train=logs", "train.epochs=1", "checkpoint.keep_hours=0"};
    WriteHours(logs);
    Train("clean", hourly_ + settings);
    EXPECT_THAT(Holds("clean"), IsEmpty());
    std::vector<size_t> bad;
    for (size_t hour = 10; hour < logs.size(); hour += 7) {
      std::string& log = logs[hour];
      if (bad.size() % 3 == 0) log = WithConstant(log, label, "1");
      if (bad.size() % 3 == 1) log = WithConstant(log, blank, "");
      if (bad.size() % 3 == 2) log = WithRespeltIds(log, respelt);
      bad.push_back(hour + 1);
    }
    WriteHours(logs);
    Train("faulty", hourly_ + settings + Settings{"publish.every_passes=0"});
    EXPECT_EQ(Holds("faulty"), bad);
  }

  std::string data_;
  std::string header_;
};

TEST_F(GateOnRealLogs, TenDaysOfAvazuByTheHour) {
  std::vector<std::string> logs;
  uint64_t last = 0;
  for (const auto& [hour, row] : ReadInOrder("avazu", 2)) {
    if (std::exchange(last, hour) != hour) logs.push_back(header_);
    logs.back() += row + "\n";
  }
  ASSERT_EQ(logs.size(), 240U);
  ExpectOnlyFaultsHeld(logs, "click", "device_model", "site_id");
}

TEST_F(GateOnRealLogs, MovieLensInTimeOrder) {
  std::vector<std::string> logs;
  size_t rows = 0;
  for (const auto& [time, row] : ReadInOrder("movielens", 1)) {
    if (rows++ % 1000 == 0) logs.push_back(header_);
    logs.back() += row + "\n";
  }
  ExpectOnlyFaultsHeld(logs, "liked", "genres", "movieId");
}

}  // namespace
}  // namespace psctl::test
