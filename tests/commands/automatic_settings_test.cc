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
  Must(ChooseAutomaticSettings(input, {cores, memory_bytes}, nullptr, &job));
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
  EXPECT_EQ(Choose({6e6, 26}, 64), (Choice{1024, 2, 1}));
  EXPECT_EQ(Choose({13e6, 26}, 64), (Choice{512, 4, 2}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.pass_rows=10000"}), (Choice{128, 4, 2}));
  EXPECT_EQ(Choose({1e10, 26}, 6), (Choice{512, 4, 2}));
  EXPECT_EQ(Choose({1e10, 26}, 64), (Choice{256, 8, 3}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.batch_size=1000"}), (Choice{1000, 2, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.batch_size=16384"}), (Choice{16384, 1, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.rate_scale=2"}), (Choice{1024, 2, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {}, 1 << 19), (Choice{256, 1, 1}));
}

TEST(AutomaticSettings, WhatTheJobSaysStands) {
  EXPECT_EQ(Choose({1e10, 26}, 64, {"train.batch_size=128", "train.workers=1"}),
            (Choice{128, 1, 1}));
  EXPECT_EQ(Choose({1e10, 26}, 64, {"cluster.servers=1"}), (Choice{256, 8, 1}));
  EXPECT_EQ(Choose({}, 64, {"train.workers=12"}), (Choice{128, 12, 4}));
  EXPECT_EQ(Choose({1e10, 26}, 1, {"train.warmup_steps=9"})[0], 128);
  EXPECT_EQ(Choose({1e10, 26}, 1, {"train.pass_rows=5000"})[0], 256);
}

TEST(AutomaticSettings, RatesRiseWithTheBatchOrElseTheBatchWaitsForMoreRows) {
  using Batching = std::pair<size_t, double>;
  const auto choose = [](double rows, const Settings& settings) {
    Job job = Must(ParseJob(kJobWithoutTrain, settings));
    Must(ChooseAutomaticSettings({rows, 26}, {1, uint64_t{64} << 30}, nullptr, &job));
    const Job stored = Must(ReadStoredJob(FormatDocument(job.resolved), "stored", nullptr));
    EXPECT_EQ(stored.train.rate_scale, job.train.rate_scale);
    return Batching(job.train.batch_size, job.train.rate_scale);
  };
  EXPECT_EQ(choose(1e5, {}), Batching(128, 1));
  EXPECT_EQ(choose(5e5, {}), Batching(512, 2));
  EXPECT_EQ(choose(1e6, {"phases.0.optimizer.learning_rate=0.0005"}), Batching(1024, 2.8));
  EXPECT_EQ(choose(1e6, {"train.rate_scale=1"}), Batching(128, 1));
  EXPECT_EQ(choose(1e6, {"train.batch_size=1024"}), Batching(1024, 1));
  EXPECT_EQ(choose(1e9, {"train.workers=16", "train.mode=sync"}), Batching(1024, 2.8));
  EXPECT_EQ(choose(1e9, {"train.workers=2"}), Batching(1024, 2.8));
  EXPECT_EQ(choose(1e9, {"train.workers=16"}), Batching(128, 1));
  EXPECT_EQ(choose(1e9, {"train.workers=2", "cluster.trainers=4"}), Batching(256, 1));
  EXPECT_EQ(choose(1e9, {"train.workers=4", "train.mode=geo"}), Batching(512, 1));
  EXPECT_EQ(choose(1e9, {"train.push_every=4"}), Batching(512, 1));
  for (const char* setting :
       {"phases.0.model.type=wide_deep", "phases.0.model={type='dlrm'}",
        "phases.0.optimizer.plugin=sgd", "phases.0.optimizer.learning_rate=0.5",
        "tables.ids.weight_decay=0.001", "tables.ids.optimizer.plugin=ctr_adagrad",
        "tables.ids.scalar_optimizer.plugin=ftrl"}) {
    EXPECT_EQ(choose(1e6, {setting}), Batching(128, 1)) << setting;
    EXPECT_EQ(choose(3e7, {setting}), Batching(1024, 1)) << setting;
  }
}

TEST(AutomaticSettings, NetsThatPairVectorsKeepFewRowsInFlight) {
  for (const char* model : {"phases.0.model={type='fm'}", "phases.0.model.type=deepfm"}) {
    EXPECT_EQ(Choose({1e10, 26}, 64, {model}), (Choice{128, 2, 1})) << model;
    EXPECT_EQ(Choose({1e10, 26}, 64, {model, "train.batch_size=256"}), (Choice{256, 1, 1}));
    EXPECT_EQ(Choose({1e10, 26}, 64, {model, "train.mode=geo"}), (Choice{128, 1, 1}));
    EXPECT_EQ(Choose({1e6, 26}, 64, {model, "train.mode=sync"}), (Choice{128, 1, 1}));
    EXPECT_EQ(Choose({3e7, 26}, 64, {model, "train.mode=sync"}), (Choice{1024, 1, 1}));
  }
}

TEST(AutomaticSettings, AResumedRunKeepsItsBatchesAsFarAsIsSafe) {
  const auto resume = [](size_t batch_size, double rate_scale, const Settings& settings) {
    TrainSpec saved;
    saved.batch_size = batch_size;
    saved.rate_scale = rate_scale;
    Job job = Must(ParseJob(kJobWithoutTrain, settings));
    Must(ChooseAutomaticSettings({1e10, 26}, {64, uint64_t{64} << 30}, &saved, &job));
    const TrainSpec now =
        Must(ReadStoredJob(FormatDocument(job.resolved), "stored", nullptr)).train;
    EXPECT_EQ(now.batch_size, job.train.batch_size);
    EXPECT_EQ(now.rate_scale, job.train.rate_scale);
    return fmt::format("{} x {} at {:.1f}", now.workers, now.batch_size, now.rate_scale);
  };
  EXPECT_EQ(resume(32, 1, {}), "8 x 32 at 1.0");
  EXPECT_EQ(resume(128, 1, {"train.workers=1"}), "1 x 128 at 1.0");
  EXPECT_EQ(resume(512, 1, {}), "4 x 512 at 1.0");
  EXPECT_EQ(resume(512, 2, {}), "2 x 512 at 2.0");
  EXPECT_EQ(resume(512, 2, {"train.batch_size=512"}), "2 x 512 at 2.0");
  EXPECT_EQ(resume(512, 2, {"train.batch_size=256"}), "8 x 256 at 1.0");
  EXPECT_EQ(resume(512, 2, {"train.workers=4"}), "4 x 512 at 1.0");
  EXPECT_EQ(resume(512, 2, {"train.workers=16"}), "16 x 128 at 1.0");
  EXPECT_EQ(resume(512, 2, {"phases.0.model.type=deepfm"}), "1 x 128 at 1.0");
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

TEST(AutomaticSettings, OnlyALoneAsyncOnlineJobFollowsWhatItFindsAtItsStart) {
  const Settings online = {"data.train=logs", "online={start_day='20260101', split_minutes=60}"};
  EXPECT_EQ(Choose({1e6, 26}, 1, online)[0], 1024);
  for (const char* setting : {"train.mode=sync", "cluster.trainers=2"}) {
    EXPECT_EQ(Choose({1e7, 26}, 1, online + Settings{setting})[0], 128) << setting;
  }
}

TEST(AutomaticSettings, ParsingKeepsUpWithTheWorkersAndHurriesAShuffledPass) {
  const auto threads = [](InputSize input, size_t cores, const Settings& settings) {
    Job job = Must(ParseJob(kJobWithoutTrain, settings));
    Must(ChooseAutomaticSettings(input, {cores, uint64_t{64} << 30}, nullptr, &job));
    return job.train.parsing_threads;
  };
  EXPECT_EQ(threads({}, 64, {}), 1);
  EXPECT_EQ(threads({1e6, 26}, 2, {}), 2);
  EXPECT_EQ(threads({1e6, 26}, 64, {}), 4);
  EXPECT_EQ(threads({1e6, 26}, 64, {"train.shuffle=false"}), 1);
  EXPECT_EQ(threads({1e10, 26}, 64, {"train.workers=16"}), 8);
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
  EXPECT_THAT(Read(dir_ / "large/resolved-job.toml"), HasSubstr("rate_scale = 1.4\n"));
  SucceedInShell("cp few.csv last.csv");
  Train("large", {"data.train=['train.csv', 'again.csv', 'last.csv']", "train.workers=4"});
  EXPECT_EQ(BatchSizeOf("large"), 256);
  EXPECT_THAT(Read(dir_ / "large/resolved-job.toml"), HasSubstr("rate_scale = 1.0\n"));
}

TEST_F(AutomaticBatches, CountNoHeldOutRowsAndWarnOfRatesThatRuinANet) {
  const auto check = [this](const std::string& first, const std::string& second) {
    return Run({"check", "job.toml", "--rows", "9", "--set", first, "--set", second}).err;
  };
  EXPECT_THAT(check("data.validation=0.01", "train.workers=2"), HasSubstr("batch_size = 256"));
  EXPECT_THAT(check("data.validation=0.5", "train.workers=2"), Not(HasSubstr("batch_size")));
  EXPECT_THAT(check("train.rate_scale=2", "train.workers=2"), Not(HasSubstr("in flight")));
  EXPECT_THAT(check("train.rate_scale=2", "train.workers=8"), HasSubstr("8 batches in flight"));
}

TEST_F(AutomaticBatches, TheRateScaleMultipliesEveryLearningRate) {
  SucceedInShell("head -2001 train.csv > few.csv");
  const Settings job = {"data.train=few.csv", "train.mode=sync"};
  Train("plain", job);
  Train("scaled", job + Settings{"train.rate_scale=2"});
  Train("doubled", job + Settings{"tables.ids.optimizer.learning_rate=0.1",
                                  "phases.0.optimizer.learning_rate=0.002"});
  const auto scores = [this](const char* run) { return Succeed({"predict", run, "few.csv"}); };
  EXPECT_EQ(scores("scaled"), scores("doubled"));
  EXPECT_NE(scores("scaled"), scores("plain"));
}

}  // namespace
}  // namespace psctl::test
