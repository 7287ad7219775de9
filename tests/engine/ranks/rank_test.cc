// Collective mode, under mpirun.
#include <csignal>
#include <filesystem>

#include "engine/base/text.h"
#include "engine/device/multiply.h"
#include "tests/support/click_log.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

using ::testing::Not;

class Ranks : public RankTest {
 protected:
  // For TwoPhaseJob.
  static Settings Sgd() {
    return {"tables.ids.optimizer={plugin='sgd'}", "phases.join.optimizer={plugin='sgd'}",
            "phases.update.optimizer={plugin='sgd'}"};
  }

  // Returns once it has saved a few passes. It would take long to end.
  std::unique_ptr<Process> StartLongJob(const Settings& settings) {
    auto job = StartMpirun(OnRanks(3, "run", settings + Settings{"train.epochs=100000"}));
    const size_t before =
        Stat(dir_ / "run/metrics.jsonl").exists() ? Reports("run", "train").size() : 0;
    Await(*job, "passes", [&] {
      return Stat(dir_ / "run/metrics.jsonl").exists() &&
             Lines(Read(dir_ / "run/metrics.jsonl")).size() > before + 2;
    });
    return job;
  }
};

// With five ranks and a large net, MPI's own sum would add in another order.
TEST_F(Ranks, EncryptionChangesNoBit) {
  Prepare(TwoPhaseJob(), 500);
  for (const std::string encryption : {"off", "always"}) {
    const Outcome outcome = Mpirun(Words{"-x", "PSCTL_ENCRYPTION=" + encryption} +
                                   OnRanks(5, encryption, {"phases.join.model.hidden=[256, 128]"}));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
  EXPECT_TRUE(CheckpointFiles("always") == CheckpointFiles("off"));
}

// Each pass ends with a step of 2 rows, for which most ranks have none.
TEST_F(Ranks, AnyNumberWithAnyPlacementAndSplitGivesOneRanksModel) {
  Prepare(TwoPhaseJob(), 1450);
  ExpectOneRanksModel(Sgd() + Settings{"train.pass_rows=290", "phases.update.model.type=deepfm",
                                       "phases.update.model.dropout=0.2", "phases.join.l2=0.01",
                                       "tables.ids.l2=0.01"},
                      {"join", "update"});
}

// Two numbers have one sum, so nothing is left to rounding.
TEST_F(Ranks, TwoGiveWhatTwoSyncWorkersGiveBitForBit) {
  Prepare(TwoPhaseJob(), 2000);
  Write(dir_ / "test.csv", ClickLog(333, 9));
  const Settings settings = {
      "data.eval=test.csv", "metrics.user=user", "train.passes_per_day=2",
      "tables.ids.accessor={show_click_decay_rate=0.5, delete_threshold=0.1}"};
  Train("sync", settings);
  Train("threads", settings + Settings{"train.mode=collective"});
  for (const std::string placement : {"split", "replicated"}) {
    TrainOnRanks(2, placement, settings + Settings{"tables.ids.placement=" + placement});
  }
  for (const char* run : {"threads", "split", "replicated"}) {
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("sync")) << run;
    EXPECT_EQ(ReportsAsText(run), ReportsAsText("sync"));
  }
}

TEST_F(Ranks, SeveralWorkersShareARankWithUnevenRowsAndBothKindsOfTable) {
  Prepare(TwoPhaseJob(), 600);
  Write(dir_ / "test.csv", ClickLog(7, 9));
  const Settings settings = Sgd() + Settings{"train.shuffle_by=site",
                                             "train.workers=2",
                                             "train.pass_rows=200",
                                             "data.eval=test.csv",
                                             "tables.tags={dim=3, optimizer={plugin='sgd'}}",
                                             "features.1.table=ids",
                                             "features.2.table=tags"};
  TrainOn({0, 3, "sync", settings});
  TrainOnRanks(3, "run",
               settings + Settings{"tables.tags.placement=replicated",
                                   "phases.join.model.split=['none', 'rows']",
                                   "phases.update.model.split='columns'"});
  ExpectSameModel("run", "sync", {"join", "update"});
  EXPECT_EQ(CountExamples("run", "update"), 600);
  EXPECT_EQ(Reports("run", "eval").at(0).Number("examples"), 7);
  EXPECT_NEAR(Reports("run", "eval").at(0).Number("logloss"),
              Reports("sync", "eval").at(0).Number("logloss"), 1e-5);
}

TEST_F(Ranks, ACheckpointMovesBetweenModesAndRankCountsWithItsOptimizerState) {
  Prepare(TwoPhaseJob(), 2500);
  Write(dir_ / "test.csv", ClickLog(200, 9));
  // Each block of weights has a state of its own.
  const Settings common = {"data.eval=test.csv", "dump.eval=true",
                           "phases.join.optimizer={plugin='rowwise_adagrad'}"};
  const Settings split = {"phases.join.model.split=['columns', 'rows']"};
  const std::vector<std::pair<size_t, Settings>> stages = {{0, {"cluster.servers=2"}},
                                                           {3, split},
                                                           {2, {"tables.ids.placement=replicated"}},
                                                           {4, {}},
                                                           {0, {}}};
  const auto train = [&](size_t stage, size_t passes) {
    const auto& [ranks, own] = stages[stage];
    // A finished run refuses another batch size, so the size changes when training goes on.
    const size_t sharers = stages[passes - 1].first;
    const Settings all =
        common + own +
        Settings{fmt::format("train.max_passes={}", passes),
                 fmt::format("train.batch_size={}", 120 / (sharers == 0 ? 2 : sharers))};
    ranks == 0 ? Train("run", all) : static_cast<void>(TrainOnRanks(ranks, "run", all));
  };
  train(0, 1);
  for (size_t stage = 1; stage < stages.size(); ++stage) {
    const std::vector<double> before = Predict(Export("run"), "test.csv");
    std::filesystem::remove_all(dir_ / "run/dumps");
    train(stage, stage);
    ExpectClose(DumpedScores("run"), before, 0, 1e-6);
    train(stage, stage + 1);
  }
  Train("unbroken", common + Settings{"train.batch_size=60"});
  ExpectClose(Predict(Export("run")), Predict(Export("unbroken")), 0, 1e-4);

  Write(dir_ / "next.csv", ClickLog(2500, 2));
  const Settings warm = {"train.init_from=run", "data.train=next.csv"};
  for (const std::string placement : {"split", "replicated"}) {
    TrainOnRanks(2, placement, warm + Settings{"tables.ids.placement=" + placement});
  }
  Train("warm", warm);
  EXPECT_TRUE(ExportedFiles("split") == ExportedFiles("warm"));
  EXPECT_TRUE(ExportedFiles("replicated") == ExportedFiles("warm"));
}

// A replica that differed in a row of another rank's shard would train to other values.
TEST_F(Ranks, OnlineReplicasPublishEvictAndAdmitAlike) {
  PrepareLogs(TwoPhaseJob(), 6, 600);
  const Settings settings = {"train.max_passes=6",
                             "publish.gate=false",
                             "tables.ids.dim=64",
                             "tables.ids.max_memory_mib=1",
                             "tables.ids.accessor.delta_threshold=0.5",
                             "tables.ids.accessor.admit_probability=0.7",
                             "tables.ids.accessor.delete_after_unseen_days=0"};
  Train("sync", settings);
  TrainOnRanks(2, "run", settings + Settings{"tables.ids.placement=replicated"});
  EXPECT_EQ(Versions("run"), "1b 2d 3d 4b 5d 6d");
  for (const uint64_t number : {3, 6}) {
    EXPECT_TRUE(ExportedFiles(VersionPath("run", number)) ==
                ExportedFiles(VersionPath("sync", number)));
  }
  TrainOnRanks(3, "split", {"train.max_passes=2", "phases.join.model.split=['rows', 'none']"});
  ExpectExact("split", 2);
}

TEST_F(Ranks, SplitLayersAreEvaluatedInThePrecisionOfServing) {
  if (!HostHasBf16()) GTEST_SKIP() << "this processor has no bf16";
  Prepare(OnePhaseJob(), 640);
  TrainOnRanks(2, "run",
               {"train.precision=bf16", "phases.train.model.split=['columns', 'rows']",
                "data.eval=train.csv"});
  const std::vector<double> scores = Predict(Export("run"));
  const std::string rows = Read(dir_ / "train.csv");
  const std::vector<std::string_view> lines = Lines(rows);
  double loss = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    loss -= std::log(lines.at(i + 1).front() == '1' ? scores[i] : 1 - scores[i]);
  }
  EXPECT_NEAR(Reports("run", "eval").back().Number("logloss"), loss / 640, 3e-7);
}

TEST_F(Ranks, EachOfFourHoldsAQuarterOfWhatIsSplit) {
  if (kSanitized) GTEST_SKIP() << "sanitizers keep freed memory";
  Write(dir_ / "job.toml", R"(
    data = {train = "logs", label = "y"}
    online = {split_minutes = 360, poll_seconds = 0.01}
    publish = {every_passes = 0}
    checkpoint = {every_passes = 1}
    train = {batch_size = 10}
    features = [{columns = "ids", kind = "sparse", separator = " ", pooling = "mean"}]
    tables.ids = {dim = 255}
    phases = [{model = {hidden = [4]}}])");
  const auto peaks = [this](size_t keys, const std::string& placement) {
    std::string text = "y,ids";
    for (size_t i = 0; i < 200'000; ++i) {
      text += (i % 50 == 0 ? fmt::format("\n{},", i / 50 % 2) : " ") + std::to_string(i % keys);
    }
    WriteSplit(Split(0), text);
    const std::string run = placement + std::to_string(keys);
    const auto job = StartMpirun(OnRanks(4, run, {"tables.ids.placement=" + placement}));
    Await(*job, "checkpoint",
          [&] { return Stat(dir_ / (run + "/checkpoints/pass-00000001")).exists(); });
    std::vector<double> bytes(4);
    for (size_t rank = 0; rank < 4; ++rank) bytes[rank] = PeakResidentBytes(FindRank(*job, rank));
    job->Signal(SIGTERM);
    job->Wait();
    return bytes;
  };
  const std::vector<double> empty = peaks(4000, "split");
  const std::vector<double> split = peaks(200'000, "split");
  const std::vector<double> whole = peaks(200'000, "replicated");
  for (size_t rank = 0; rank < 4; ++rank) {
    const double share = (split[rank] - empty[rank]) / (whole[rank] - empty[rank]);
    fmt::print("rank {}: {:.3f} of {:.0f} MiB\n", rank, share,
               (whole[rank] - empty[rank]) / 0x1p20);
    EXPECT_NEAR(share, 0.25, 0.05);
  }
}

TEST_F(Ranks, ANetLargerThanOneMessageArrivesWhole) {
  Prepare(OnePhaseJob(), 12);
  const Settings settings = {"phases.train.model.hidden=[1500, 1500]", "train.batch_size=4",
                             "phases.train.optimizer={plugin='sgd'}", "publish.every_passes=1"};
  Train("sync", settings + Settings{"train.workers=3"});
  TrainOnRanks(3, "run", settings + Settings{"phases.train.model.split=['none', 'columns']"});
  ExpectClose(Predict("run/exports"), Predict("sync/exports"), 0, 1e-5);
}

TEST_F(Ranks, OneThatDiesOrFallsSilentEndsTheJobAndIsNamed) {
  Prepare(OnePhaseJob(), 2000);
  const Settings settings = {"cluster.deadline_seconds=2", "checkpoint.every_passes=1"};
  for (const auto& [rank, signal, message] : std::vector<std::tuple<size_t, int, std::string>>{
           {1, SIGSTOP, "psctl: rank 1 has been silent for 2 seconds"},
           {0, SIGSTOP, "psctl: rank 0 has been silent for 2 seconds"},
           {2, SIGKILL, "rank 2 with PID"},
           {1, SIGTERM, "rank 1 was stopped; the same command resumes from run/checkpoints"}}) {
    const auto job = StartLongJob(settings);
    kill(FindRank(*job, rank), signal);
    const Outcome outcome = job->Wait();
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_THAT(outcome.err, Not(HasSubstr("Segmentation")));
  }
  const Settings end = {"train.epochs=100000",
                        fmt::format("train.max_passes={}", Inspect("run").Number("passes") + 1)};
  TrainOnRanks(3, "run", end);
  TrainOnRanks(3, "unbroken", end);
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("unbroken"));
}

TEST_F(Ranks, ASlowOneTripsNoDeadline) {
  Prepare(OnePhaseJob(), 300);
  TrainOnRanks(2, "run",
               {"cluster.deadline_seconds=1", "data.command=['sh', '-c', 'sleep 1.5; cat $0']"});
  EXPECT_EQ(CountExamples("run", "train"), 300);
}

TEST_F(Ranks, AFailureOnAnyOfThemEndsAllWithItsCause) {
  Prepare(OnePhaseJob(), 1200);
  Write(dir_ / "bad.csv", ClickLog(3, 2) + "maybe,u,a,s,,1,1\n");
  const auto expect = [this](const Words& arguments, int status, const std::string& cause) {
    const Outcome outcome = Mpirun(arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  };
  expect(OnRanks(3, "run", {"data.train=['train.csv', 'bad.csv']"}), 1,
         "bad.csv:5: column \"clicked\"");
  EXPECT_EQ(Inspect("run").Number("passes"), 2);
  expect(OnRanks(2, "diverged",
                 {"train.workers=2", "phases.train.model.split=['rows', 'rows']",
                  "phases.train.optimizer={plugin='sgd', learning_rate=1e6}"}),
         1, "diverged");
  expect(OnRanks(2, "run", {"tables.ids.dim=3"}), 2,
         "tables.ids.dim is 3, but the checkpoint has 4");
  // A shell gives each rank its command, since Debian 13's mpirun crashes on "A : B".
  const auto two_ranks = [](const Words& first, const Words& second) {
    const auto command = [](const Words& words) {
      return Join(Words(words.begin() + 2, words.end()), " ");
    };
    return Words{"-np", "2", "sh", "-c",
                 fmt::format("if [ $OMPI_COMM_WORLD_RANK = 0 ]; then exec {}; else exec {}; fi",
                             command(first), command(second))};
  };
  expect(two_ranks(OnRanks(1, "two"), OnRanks(1, "two", {"train.workers=2"})), 2,
         "train.workers is 2, but rank 0 has 1");
  expect(two_ranks(OnRanks(1, "two"), OnRanks(1, "two", {"train.mode=sync"})), 2,
         "only one of the ranks 0 and 1 has \"collective\"");
  expect(OnRanks(2, "two") + Words{"--index", "0"}, 2, "--index: in collective mode, only mpirun");
  expect(two_ranks(OnRanks(1, "here"), OnRanks(1, "there")), 2, "rank 1 does not see the others'");

  // Any rank's damaged part sends all back.
  const Settings each = {"checkpoint.every_passes=1", "train.max_passes=2"};
  TrainOnRanks(2, "damaged", each);
  std::filesystem::resize_file(dir_ / "damaged/checkpoints/pass-00000002/table-ids.1", 100);
  EXPECT_THAT(TrainOnRanks(2, "damaged", each), HasSubstr("going back to an older checkpoint"));
}

TEST_F(Ranks, StopEarlyWhileTheNextPassIsBeingShuffled) {
  Prepare(OnePhaseJob(), 1000);
  Write(dir_ / "test.csv", ClickLog(300, 9));
  TrainOnRanks(3, "run", {"data.eval=test.csv", "train.patience=1", "train.epochs=1000"});
  EXPECT_LT(Inspect("run").Number("passes"), 100);
}

TEST_F(Ranks, WhatWouldNotBeHonouredIsRefused) {
  Prepare(OnePhaseJob(), 10);
  const std::string split = "phases.train.model.split=";
  for (const auto& [settings, part] : std::vector<std::pair<Settings, std::string>>{
           {{"train.mode=sync", "tables.ids.placement=replicated"}, "servers always split a table"},
           {{"train.mode=sync", split + "['rows', 'none']"}, "this needs train.mode"},
           {{split + "['rows']"}, "each of the 2 hidden layers, not 1"},
           {{split + "['rows', 'colums']"}, "\"columns\""},
           {{split + "['rows', 'rows']", "phases.train.clip_norm=1"}, "clip_norm"},
           {{"phases.train.model={type='lr', split='rows'}"}, "no hidden layers"},
           {{"cluster.servers=2"}, "cluster.servers: collective mode has no servers"},
           {{"train.push_every=2"}, "all workers push in every step"},
           {{"train.precision=tf32"}, "this needs train.device"},
           {{"train.device=cuda"}, "train.workers: in collective mode on GPUs"}}) {
    ExpectFailure(TrainCommand("run", Settings{"train.mode=collective"} + settings), 2, {part});
  }
  const Words train = TrainCommand("run", {"train.mode=collective"});
  ExpectFailure(train + Words{"--set", "cluster.trainers=2"}, 2, {"mpirun -np 2"});
  ExpectFailure({"serve", "job.toml", "--index", "0", "--set", "train.mode=collective"}, 2,
                {"no servers"});
}

}  // namespace
}  // namespace psctl::test
