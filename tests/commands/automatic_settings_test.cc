// The defaults that follow the input and the machine.
#include "engine/train/automatic_settings.h"

#include "tests/support/click_log.h"
#include "tests/support/command_line.h"

namespace psctl::test {
namespace {

constexpr const char* kJobWithoutTrain = R"(
data = { label = "clicked", train = "train.csv" }
features = [{ columns = ["user", "ad"], kind = "sparse" }]
phases = [{ model = { type = "dnn", hidden = [4] } }]
)";

// The batch size, the workers and the servers.
using Choice = std::array<size_t, 3>;

Choice Choose(InputSize input, size_t cores, const Settings& settings = {},
              uint64_t memory_bytes = uint64_t{64} << 30) {
  Job job = Must(ParseJob(kJobWithoutTrain, settings));
  Must(ChooseAutomaticSettings(input, {cores, memory_bytes}, &job));
  const Job stored = Must(ReadStoredJob(FormatDocument(job.resolved), "stored", nullptr));
  const Choice choice = {job.train.batch_size, job.train.workers, job.cluster.servers};
  EXPECT_EQ(choice,
            (Choice{stored.train.batch_size, stored.train.workers, stored.cluster.servers}));
  return choice;
}

TEST(AutomaticSettings, SmallInputsGetTheSameOnAnyMachine) {
  for (const size_t cores : {1, 2, 256}) {
    EXPECT_EQ(Choose({}, cores), (Choice{128, 1, 1}));
    EXPECT_EQ(Choose({230'000, 26}, cores), (Choice{128, 1, 1}));
    EXPECT_EQ(Choose({790'000, 26}, cores), (Choice{512, 1, 1}));
  }
}

TEST(AutomaticSettings, WorkersFollowTheRowsTheCoresAndTheMemory) {
  EXPECT_EQ(Choose({1e6, 26}, 1), (Choice{1024, 1, 1}));
  EXPECT_EQ(Choose({1e6, 26}, 64), (Choice{1024, 2, 1}));
  EXPECT_EQ(Choose({13e6, 26}, 64), (Choice{1024, 8, 3}));
  EXPECT_EQ(Choose({1e10, 26}, 4), (Choice{1024, 4, 2}));
  EXPECT_EQ(Choose({1e10, 26}, 64), (Choice{1024, 16, 6}));
  EXPECT_EQ(Choose({13e6, 26}, 64, {"train.batch_size=16384"}), (Choice{16384, 2, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {}, 1 << 20), (Choice{1024, 1, 1}));
}

TEST(AutomaticSettings, WhatTheJobSaysStands) {
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.batch_size=128", "train.workers=1"}),
            (Choice{128, 1, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"cluster.servers=1"}), (Choice{1024, 16, 1}));
  EXPECT_EQ(Choose({}, 64, {"train.workers=12"}), (Choice{128, 12, 4}));
  EXPECT_EQ(Choose({1e10, 26}, 1, {"train.warmup_steps=9"})[0], 128);
  EXPECT_EQ(Choose({1e10, 26}, 1, {"train.pass_rows=5000"})[0], 256);
}

TEST(AutomaticSettings, LargeRowsAndNetsGetSmallerBatches) {
  EXPECT_EQ(Choose({1e10, 500}, 1)[0], 256);
  EXPECT_EQ(Choose({1e10, 26}, 1, {"phases.0.model.hidden=[50000]"})[0], 256);
}

TEST(AutomaticSettings, OnlyALoneAsyncTrainerFollowsTheMachine) {
  for (const char* setting :
       {"train.mode=sync", "train.mode=collective", "train.mode=geo", "cluster.trainers=2"}) {
    EXPECT_EQ(Choose({1e10, 26}, 64, {setting}), (Choice{1024, 1, 1})) << setting;
  }
  EXPECT_EQ(Choose({1e6, 26}, 1, {"train.mode=sync", "train.workers=4"})[0], 256);
}

TEST(AutomaticSettings, ParsingKeepsUpWithTheWorkersAndHurriesAShuffledPass) {
  const auto threads = [](InputSize input, size_t cores, const Settings& settings) {
    Job job = Must(ParseJob(kJobWithoutTrain, settings));
    Must(ChooseAutomaticSettings(input, {cores, uint64_t{64} << 30}, &job));
    return job.train.parsing_threads;
  };
  EXPECT_EQ(threads({}, 64, {}), 1);
  EXPECT_EQ(threads({1e6, 26}, 2, {}), 2);
  EXPECT_EQ(threads({1e6, 26}, 64, {}), 4);
  EXPECT_EQ(threads({1e6, 26}, 64, {"train.shuffle=false"}), 1);
  EXPECT_EQ(threads({1e10, 26}, 64, {}), 8);
  EXPECT_EQ(threads({1e10, 26}, 64, {"train.parsing_threads=1"}), 1);
}

class AutomaticBatches : public CommandLineTest {
 protected:
  AutomaticBatches() { Prepare(kJobWithoutTrain, 250'000); }

  size_t BatchSizeOf(const std::string& run) {
    const std::string text = Read(dir_ / (run + "/resolved-job.toml"));
    return Must(ReadStoredJob(text, run, nullptr)).train.batch_size;
  }
};

TEST_F(AutomaticBatches, FollowTheRowsAndNotTheBytesAndAreKeptOnAResume) {
  SucceedInShell("gzip -1 -k train.csv; head -1001 train.csv > few.csv; cp train.csv again.csv");
  for (const std::string file : {"train.csv", "train.csv.gz"}) {
    const Outcome outcome =
        Run({"check", "job.toml", "--rows", "9", "--set", "data.train=" + file});
    EXPECT_THAT(outcome.err, HasSubstr(": train.batch_size = 256")) << file;
  }
  Train("small", {"data.train=few.csv"});
  Train("small", {"data.train=['few.csv', 'train.csv']"});
  EXPECT_EQ(BatchSizeOf("small"), 128);
  Train("large");
  Train("large", {"data.train=['train.csv', 'again.csv']"});
  EXPECT_EQ(BatchSizeOf("large"), 256);
}

}  // namespace
}  // namespace psctl::test
