// SIGTERM inside a pass: for a lone process, for each kind of process in a cluster, and for a rank.
#include <csignal>
#include <fstream>

#include "engine/base/clock.h"
#include "engine/checkpoint/run_layout.h"
#include "tests/support/cluster.h"
#include "tests/support/machine.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

// Until then, the signal would simply end a process that has just been started.
void AwaitSignalHandler(Process& process) {
  process.WaitUntil([&process] {
    std::ifstream status(fmt::format("/proc/{}/status", process.id()));
    uint64_t caught = 0;
    for (std::string word; status >> word;) {
      if (word == "SigCgt:") status >> std::hex >> caught;
    }
    return (caught >> (SIGTERM - 1) & 1) != 0;
  });
}

class Stopping : public RankTest {
 protected:
  Stopping() { Prepare(TwoPhaseJob(), 24'000); }

  CheckpointId NewestId(const std::string& run) {
    const auto checkpoints = Must(ListCheckpoints(Disk(), dir_ / run));
    return checkpoints.empty() ? CheckpointId() : checkpoints.back().id;
  }

  // Waits until training has begun or resumed, and then a little longer.
  void AwaitTraining(Process& chief, const std::string& run, double seconds) {
    const bool resumes = NewestId(run).is_trained();
    AwaitSignalHandler(chief);
    chief.WaitUntil([&] {
      return resumes ? chief.Peek().err.find("resuming from") != kNowhere
                     : Stat(dir_ / run + "/checkpoints/pass-00000000").exists();
    });
    const double deadline = clock_.Now() + seconds;
    chief.WaitUntil([&] { return clock_.Now() > deadline; });
  }

  Outcome TrainBriefly(const std::string& run, const Settings& settings, double seconds) {
    // An earlier attempt's untrained checkpoint would look as if this one had begun.
    if (!NewestId(run).is_trained()) SucceedInShell("rm -rf " + run + "/checkpoints/pass-00000000");
    Process process(dir_.path(), TrainCommand(run, settings));
    AwaitTraining(process, run, seconds);
    process.Signal(SIGTERM);
    return process.Wait();
  }

  // Leaves a run whose newest checkpoint is a cut.
  void StopInsideAPass(const std::string& run, const Settings& settings) {
    for (double seconds = 0.05; !NewestId(run).is_cut(); seconds += 0.05) {
      ASSERT_EQ(TrainBriefly(run, settings, seconds).status, 1);
    }
  }

  void ExpectSameRuns(const std::string& run, const std::string& other) {
    EXPECT_TRUE(CheckpointFiles(run) == CheckpointFiles(other));
    EXPECT_TRUE(ReadTree(dir_ / run + "/exports") == ReadTree(dir_ / other + "/exports"));
    const auto reports = [this](const std::string& name) {
      const std::string log = Read(dir_ / name + "/metrics.jsonl");
      std::string text;
      for (const std::string_view line : Lines(log)) text += line.substr(0, line.find("seconds"));
      return text;
    };
    EXPECT_EQ(reports(run), reports(other));
  }

  // Two passes of two phases, each of 3,000 small steps.
  const Settings job_ = {"train.pass_rows=12000", "train.batch_size=2", "train.shuffle=true"};
  const SystemClock clock_;
};

TEST_F(Stopping, AJobThatIsStoppedSeveralTimesInEachPassEndsAsAnUnbrokenOne) {
  const Settings job = job_ + Settings{"metrics.user=user", "publish.after_phase=join",
                                       "publish.gate=false", "cluster.servers=2"};
  Train("unbroken", job);
  std::set<CheckpointId> cuts;
  for (double seconds = 0.05;; seconds += 0.01) {
    const Outcome outcome = TrainBriefly("run", job, seconds);
    if (outcome.status == 0) break;
    const CheckpointId newest = NewestId("run");
    ASSERT_THAT(outcome.err, HasSubstr("psctl: stopped; the same command resumes from " +
                                       CheckpointOf("run", newest)));
    if (newest.is_cut()) cuts.insert(newest);
  }
  EXPECT_GE(cuts.size(), 3U);
  ExpectSameRuns("run", "unbroken");
  for (const CheckpointName& kept : Must(ListCheckpoints(Disk(), dir_ / "run"))) {
    EXPECT_FALSE(kept.id.is_cut());
  }
}

TEST_F(Stopping, InTheOtherModesEveryRowIsTrainedOnce) {
  Train("unbroken", job_ + Settings{"train.batch_size=64"});
  for (const std::string mode : {"async", "geo", "collective"}) {
    const Settings job = job_ + Settings{"train.mode=" + mode, "train.batch_size=1"};
    StopInsideAPass(mode, job);
    Train(mode, job);
    EXPECT_EQ(CountExamples(mode, "join"), 24'000);
    EXPECT_EQ(CountExamples(mode, "update"), 24'000);
    EXPECT_EQ(Inspect(mode, "site=site0").Text("row.show"),
              Inspect("unbroken", "site=site0").Text("row.show"));
  }
}

// The default number of workers follows the machine, and a job may be requeued on another.
TEST_F(Stopping, ALoneAsyncJobGoesOnFromItsCutWithAnyNumberOfWorkers) {
  Train("unbroken", job_);
  for (const auto& [before, after] : {std::pair(3, 2), std::pair(1, 4)}) {
    const std::string run = fmt::format("run{}", before);
    const Settings job = job_ + Settings{"train.mode=async", "train.batch_size=1"};
    StopInsideAPass(run, job + Settings{fmt::format("train.workers={}", before)});
    const std::string cut = CheckpointOf(run, NewestId(run));
    const Outcome outcome =
        Run(TrainCommand(run, job + Settings{fmt::format("train.workers={}", after)}));
    EXPECT_THAT(outcome.err, HasSubstr("resuming from " + cut));
    EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("going back")));
    EXPECT_EQ(CountExamples(run, "join"), 24'000);
    EXPECT_EQ(CountExamples(run, "update"), 24'000);
    EXPECT_EQ(Inspect(run, "site=site0").Text("row.show"),
              Inspect("unbroken", "site=site0").Text("row.show"));
  }
}

TEST_F(Stopping, ACutThatNoLongerSuitsGivesWayToTheCheckpointBefore) {
  const std::string rows = Read(dir_ / "train.csv");
  for (const std::string change : {"batches", "rows", "collective"}) {
    const Settings mode = change == "collective" ? Settings{"train.mode=collective"} : Settings();
    Write(dir_ / "train.csv", rows);
    Train(change, job_ + mode + Settings{"train.max_passes=1"});
    SucceedInShell(fmt::format("cp -r {0} {0}-unbroken", change));
    StopInsideAPass(change, job_ + mode);
    if (change != "batches") {
      Write(dir_ / "train.csv", rows.substr(0, rows.rfind('\n', rows.size() - 2) + 1));
    }
    const Settings job =
        job_ + mode + (change == "batches" ? Settings{"train.batch_size=64"} : Settings());
    const Outcome outcome = Run(TrainCommand(change, job));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("going back to the checkpoint before it"));
    Train(change + "-unbroken", job);
    EXPECT_TRUE(CheckpointFiles(change) == CheckpointFiles(change + "-unbroken"));
  }
}

TEST_F(Stopping, InTheFirstPassAnySettingMayStillChange) {
  StopInsideAPass("run", job_);
  ExpectFailure({"export-model", "run", "--to", "model"}, 1, {"no pass has ended"});
  Succeed({"export-model", CheckpointOf("run", NewestId("run")), "--to", "model"});
  const Settings job = job_ + Settings{"tables.ids.optimizer.learning_rate=0.01"};
  EXPECT_THAT(Run(TrainCommand("run", job)).err,
              HasSubstr("has changed tables.ids.optimizer.learning_rate"));
  Train("fresh", job);
  ExpectSameRuns("run", "fresh");
}

TEST_F(Stopping, ACutOfTheFirstPassOutlivesARestartAndStartsAnotherRun) {
  StopInsideAPass("run", job_);
  const CheckpointId cut = NewestId("run");
  ASSERT_EQ(cut.passes, 0U);
  const Tree saved = ReadTree(dir_ / CheckpointOf("run", cut));
  Succeed({"train", "job.toml", "--output", "run", "--restart", "--set", "train.max_passes=1"});
  EXPECT_THAT(Succeed({"rewind", "run", "--attempt", "1"}), HasSubstr(CheckpointOf("run", cut)));
  EXPECT_TRUE(ReadTree(dir_ / CheckpointOf("run", cut)) == saved);
  Train("warm", {"train.init_from=" + CheckpointOf("run", cut), "train.allow_label_leak=true",
                 "train.max_passes=1"});
}

TEST_F(Stopping, ARefusedJobLeavesTheCutInPlace) {
  const Settings job = job_ + Settings{"train.allow_label_leak=true", "train.epochs=2"};
  Train("run", job + Settings{"train.max_passes=2"});
  StopInsideAPass("run", job);
  const CheckpointId cut = NewestId("run");
  EXPECT_EQ(Run(TrainCommand("run", job + Settings{"train.epochs=1"})).status, 2);
  EXPECT_TRUE(NewestId("run") == cut);
}

TEST_F(Stopping, AClusterSavesForAnyStoppedProcessAndWaitsForIt) {
  const Settings job = job_ + Settings{"train.workers=1", "checkpoint.every_passes=0"};
  for (const size_t servers : {2, 0}) {
    const std::string run = fmt::format("run{}", servers);
    Processes unbroken(dir_.path(), {servers, 2, run + "-unbroken", job});
    unbroken.StartAll();
    unbroken.Finish();

    Processes cluster(dir_.path(), {servers, 2, run, job});
    cluster.StartAll();
    for (size_t index = cluster.size(); index-- > 0;) {
      const CheckpointId before = NewestId(run);
      Process& chief = cluster[cluster.Trainer(0)];
      const std::string resumed = "resuming from " + CheckpointOf(run, before);
      ASSERT_TRUE(chief.WaitUntil([&] {
        return before.is_trained() ? chief.Peek().err.find(resumed) != kNowhere
                                   : Stat(dir_ / run + "/checkpoints/pass-00000000").exists();
      }));
      // A slow machine may not have begun to train yet.
      for (double seconds = 0.15; NewestId(run) == before; seconds *= 2) {
        ASSERT_LT(seconds, 20) << index;
        AwaitSignalHandler(cluster[index]);
        clock_.Sleep(seconds);
        cluster[index].Signal(SIGTERM);
        const Outcome outcome = cluster[index].Wait();
        EXPECT_EQ(outcome.status, 1);
        EXPECT_THAT(outcome.err, HasSubstr("stopped"));
        cluster.Start(index);
      }
    }
    cluster.Finish();
    ExpectSameRuns(run, run + "-unbroken");
  }
}

TEST_F(Stopping, AStopOfOneRankSavesThemAll) {
  const Settings job = job_ + Settings{"train.batch_size=1"};
  TrainOnRanks(2, "unbroken", job);
  const auto mpirun = StartMpirun(OnRanks(2, "run", job));
  AwaitTraining(*mpirun, "run", 0.1);
  kill(FindRank(*mpirun, 1), SIGTERM);
  EXPECT_THAT(mpirun->Wait().err, HasSubstr("the same command resumes from"));
  EXPECT_TRUE(NewestId("run").is_trained());
  TrainOnRanks(2, "run", job);
  ExpectSameRuns("run", "unbroken");
}

// Every look at the clock takes a minute, so the pass is cut whenever the trainers vote.
TEST_F(Stopping, ALongPassIsSavedOnTheWayAndOutlivesAPowerCut) {
  const Settings job = {"train.pass_rows=20000", "train.batch_size=1", "checkpoint.keep=1"};
  Machine unbroken(job);
  Write("/train.csv", ClickLog(20'000, 1), unbroken.files);
  ASSERT_OK(unbroken.Train({"checkpoint.every_passes=0"}));

  Machine machine(job);
  machine.clock.tick = 60;
  Write("/train.csv", ClickLog(20'000, 1), machine.files);
  int cuts = 0;
  for (size_t changes = 60;; changes += 7) {
    machine.files.FailAfter(changes);
    if (machine.Train().ok() && !machine.files.failed()) break;
    machine.files.CutPower(nullptr);
    cuts += Must(ListCheckpoints(machine.files, "/run")).back().id.is_cut() ? 1 : 0;
  }
  machine.files.Repair();
  EXPECT_GT(cuts, 0);
  EXPECT_TRUE(machine.Result() == unbroken.Result());
}

}  // namespace
}  // namespace psctl::test
