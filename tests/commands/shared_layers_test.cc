// Checkpoints that hold only what changed, and share the rest.
#include "engine/checkpoint/shared_layers.h"

#include <csignal>
#include <filesystem>

#include "engine/base/clock.h"
#include "engine/base/random.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/checkpoint/table_file.h"
#include "tests/support/checkpoint_contents.h"
#include "tests/support/machine.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

using ::testing::Contains;
using ::testing::Not;

// The first pass makes a table of 40,000 keys. Each of the next 40 touches about 200.
class SharedLayers : public CommandLineTest {
 protected:
  SharedLayers() {
    Write(dir_ / "job.toml", OnePhaseJob());
    Write(dir_ / "train.csv", WideThenNarrowLog(100, 400, 4100));
  }

  Settings Passes(int count) const {
    return job_ + Settings{fmt::format("train.max_passes={}", count)};
  }

  Checkpoint Newest(const std::string& run) {
    return Must(Checkpoint::Open(Disk(), Must(ListCheckpoints(Disk(), dir_ / run)).back().path));
  }
  int Layers(const std::string& run) { return CountLayers(Newest(run).manifest.tables(0)); }

  // In place, so that every name of the file shows it.
  void Damage(const std::string& path) {
    std::string bytes = Read(dir_ / path);
    bytes[bytes.size() / 2] ^= 1;
    ASSERT_OK(Must(Disk().OpenOutput(dir_ / path, FileSystem::Mode::kReplace))->Append(bytes));
  }

  const Settings job_ = {"train.pass_rows=100", "checkpoint.every_passes=1", "cluster.servers=2"};
};

TEST_F(SharedLayers, ASmallPassWritesLittleAndLoadsAsAWholeSaveDoes) {
  Train("run", job_);
  Train("whole", job_ + Settings{"checkpoint.every_passes=0"});
  const Checkpoint newest = Newest("run");
  const proto::StoredTable& table = newest.manifest.tables(0);
  EXPECT_GT(CountLayers(table), 1);
  EXPECT_LE(CountLayers(table), 8);
  EXPECT_LT(SumOf(table.parts()).bytes(), CountBytes(table) / 10);
  EXPECT_EQ(std::filesystem::hard_link_count(newest.directory + "/table-ids.0.0"), 3U);
  EXPECT_EQ(Layers("whole"), 1);
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("whole"));
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("whole"));
  EXPECT_EQ(Inspect("run", "ad=ad1").Text("row.show"), Inspect("whole", "ad=ad1").Text("row.show"));

  // A checkpoint's directory is still all that a backup needs.
  SucceedInShell("cp -r run/checkpoints/pass-00000041 backup && rm -r run");
  EXPECT_TRUE(ExportedFiles("backup") == ExportedFiles("whole"));
}

TEST_F(SharedLayers, AResumedRunSharesAndPublishesDeltasAtOnce) {
  const Settings publishing = {"publish.gate=false", "publish.keep=99"};
  Train("unbroken", Passes(8) + publishing);
  Train("run", Passes(3) + publishing);
  Train("run", Passes(4) + publishing);
  EXPECT_EQ(Layers("run"), 4);
  Train("run", Passes(8) + publishing);
  EXPECT_TRUE(ReadTree(dir_ / "run/exports") == ReadTree(dir_ / "unbroken/exports"));
  EXPECT_LT(Reports("run", "publish").back().Number("rows"), 400);

  // Other servers write other files, so they begin with a whole checkpoint, but not with a base.
  Train("run", Passes(9) + publishing + Settings{"cluster.servers=3"});
  EXPECT_EQ(Layers("run"), 1);
  EXPECT_EQ(Reports("run", "publish").back().Text("kind"), "delta");
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("run"));
}

TEST_F(SharedLayers, EvictionsAndTheOrderOfRowsSurviveAResume) {
  const Settings capped = {"tables.ids.max_memory_mib=1", "publish.gate=false",
                           "publish.every_passes=3"};
  Train("unbroken", Passes(12) + capped);
  for (const int passes : {3, 6, 12}) Train("run", Passes(passes) + capped);
  EXPECT_GT(Layers("run"), 1);
  EXPECT_GT(Reports("run", "publish").back().Number("deleted"), 0);
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("unbroken"));
  EXPECT_TRUE(ExportedFiles("run/exports") == ExportedFiles("run"));
}

TEST_F(SharedLayers, KillsAtRandomMomentsChangeNothing) {
  const SystemClock clock;
  const Settings job =
      job_ + Settings{"publish.gate=false", "publish.keep=99", "train.passes_per_day=25"};
  const double started = clock.Now();
  Train("unbroken", job);
  const double seconds = clock.Now() - started;  // Only to spread the kills over a run.
  Random random(1);
  for (int round = 0, kills = 0; kills < 16; ++round) {
    const std::string run = fmt::format("run{}", round);
    const Settings storage = round % 2 == 0 ? Settings{"tables.ids.cache_mib=1"} : Settings();
    for (int status = -1, tries = 0; status != 0; ++tries) {
      Process process(dir_.path(), TrainCommand(run, job + storage));
      const double deadline = clock.Now() + seconds * random.Uniform() * (0.3 + 0.03 * tries);
      process.WaitUntil([&] { return clock.Now() > deadline; });
      process.Signal(SIGKILL);
      const Outcome outcome = process.Wait();
      status = outcome.status;
      ASSERT_TRUE(status == 0 || status == 128 + SIGKILL) << outcome.err;
      EXPECT_THAT(outcome.err, Not(HasSubstr("damaged")));
      kills += status != 0 ? 1 : 0;
    }
    EXPECT_TRUE(CheckpointContents(Newest(run).directory, Disk(), true) ==
                CheckpointContents(Newest("unbroken").directory, Disk(), true));
    EXPECT_TRUE(ReadTree(dir_ / run + "/exports") == ReadTree(dir_ / "unbroken/exports"));
    kills = round == 0 ? std::min(kills, 8) : kills;
  }
}

TEST_F(SharedLayers, DamageToASharedFileIsNamedWhileTrainingAndLeftBehind) {
  Write(dir_ / "job.toml", AsOnline(OnePhaseJob()));
  const auto add_split = [this](const std::string& split, const std::string& rows) {
    Write(dir_ / ("logs/20260101/" + split + "/part.csv"), rows);
    Write(dir_ / ("logs/20260101/" + split + "/_SUCCESS"), "");
  };
  for (const std::string fault : {"flipped", "missing"}) {
    std::filesystem::remove_all(dir_ / "logs");
    add_split("0000", WideThenNarrowLog(100, 400, 101));
    add_split("0600", ClickLog(100, 1));
    Process job(dir_.path(), TrainCommand(fault, {"publish.gate=false", "train.max_passes=3"}));
    ASSERT_TRUE(
        job.WaitUntil([&] { return Stat(dir_ / fault + "/exports/00000002-delta").exists(); }));
    const std::string shared = fault + "/checkpoints/pass-00000002/table-ids.0.0";
    fault == "flipped" ? Damage(shared) : static_cast<void>(Disk().Remove(dir_ / shared));
    add_split("1200", ClickLog(100, 2));
    const Outcome outcome = job.Wait();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("warning: " + shared + ": damaged"));
    EXPECT_EQ(Layers(fault), 1);
    EXPECT_TRUE(ExportedFiles(fault) == ExportedFiles(fault + "/exports"));
  }
}

TEST_F(SharedLayers, DamageWhileAJobIsIdleIsRepairedAtOnceOrAtAStop) {
  Write(dir_ / "job.toml", AsOnline(OnePhaseJob()));
  Write(dir_ / "logs/20260101/0000/part.csv", WideThenNarrowLog(100, 400, 101));
  Write(dir_ / "logs/20260101/0600/part.csv", ClickLog(100, 1));
  SucceedInShell("touch logs/20260101/{0000,0600}/_SUCCESS");
  for (const int signal : {SIGTERM, SIGKILL}) {
    const std::string run = fmt::format("run{}", signal);
    const std::string newest = run + "/checkpoints/pass-00000002";
    Process job(dir_.path(), TrainCommand(run, {"publish.gate=false"}));
    Await(job, "the delta", [&] { return Stat(dir_ / run + "/exports/00000002-delta").exists(); });
    Damage(newest + "/table-ids.0.0");
    if (signal == SIGKILL) {
      Await(job, "the repair", [&] {
        return Stat(dir_ / newest + ".damaged").exists() && Stat(dir_ / newest).exists();
      });
    }
    job.Signal(signal);
    EXPECT_THAT(job.Wait().err, HasSubstr("warning: " + newest + "/table-ids.0.0: damaged"));
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles(run + "/exports"));
  }
}

TEST_F(SharedLayers, AJobThatIsOnlyEverStoppedStillBoundsThem) {
  Train("run", Passes(1));
  for (const uint64_t mib : {1, 10'000}) {
    Checkpoint parent = Newest("run");
    proto::StoredTable& table = *parent.manifest.mutable_tables(0);
    for (proto::StoredFile& part : *table.mutable_parts()) part.set_bytes(mib << 20);
    for (int stop = 0; stop < 200; ++stop) {
      const SavePlan plan = PlanSave(parent, parent.manifest, 2, true);
      ASSERT_TRUE(mib == 1 || !plan.whole);
      *table.add_earlier()->mutable_parts() = table.parts();
      const int dropped = plan.whole ? table.earlier_size() : plan.merged_layers;
      table.mutable_earlier()->DeleteSubrange(table.earlier_size() - dropped, dropped);
      ASSERT_LE(CountLayers(table), mib == 1 ? 2 : 64);
    }
  }
}

TEST_F(SharedLayers, ACheckpointThatSharesNothingIsKeptForADamagedOne) {
  const Settings days = {"train.passes_per_day=5"};
  Train("unbroken", Passes(9) + days);
  Train("run", Passes(9) + days);
  EXPECT_EQ(Must(Disk().List(dir_ / "run/checkpoints")),
            (Words{"pass-00000004", "pass-00000007", "pass-00000008", "pass-00000009"}));
  const std::string shared = "run/checkpoints/pass-00000009/table-ids.1.0";
  Damage(shared);
  ExpectFailure({"inspect", "run"}, 1, {shared + ": damaged"});
  ExpectFailure({"export-model", "run", "--to", "model"}, 1, {shared + ": damaged"});
  const Outcome outcome = Run(TrainCommand("run", Passes(9) + days));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("warning: " + shared + ": damaged"));
  EXPECT_THAT(outcome.err, HasSubstr("resuming from run/checkpoints/pass-00000004"));
  EXPECT_TRUE(CheckpointFiles("run") == CheckpointFiles("unbroken"));
}

// A run of seven passes in which layers are shared, merged, and replaced at the end of a day.
class SharedLayerFault : public ::testing::Test {
 protected:
  static std::unique_ptr<Machine> NewMachine(const Settings& more) {
    auto machine = std::make_unique<Machine>(
        Settings{"train.pass_rows=10", "tables.ids.dim=32", "train.passes_per_day=6",
                 "phases.update.model.hidden=[4]", "publish.keep=9", "publish.gate=false"} +
        more);
    machine->logger.allowed += "|no day ended";  // For the runs that are ended early.
    Write("/train.csv", WideThenNarrowLog(10, 200, 70), machine->files);
    return machine;
  }

  // Breaks a run at its first operation, and then at every `stride`-th.
  template <typename Break>
  static void ExpectNothingLost(const Settings& storage, size_t stride, Break break_at) {
    const auto unbroken = NewMachine({});
    ASSERT_OK(unbroken->Train({"train.max_passes=5"}));
    const Checkpoint merged =
        Must(Checkpoint::Open(unbroken->files, "/run/checkpoints/pass-00000005"));
    ASSERT_EQ(CountLayers(merged.manifest.tables(0)), 2);
    ASSERT_OK(unbroken->Train());
    ASSERT_OK(unbroken->Export());
    size_t moment = 0;
    for (bool failed = true; failed; moment += stride) {
      SCOPED_TRACE(moment);
      const auto machine = NewMachine(storage);
      ASSERT_OK(machine->Train({"train.max_passes=1"}));
      failed = break_at(*machine, moment);
      machine->WholeCheckpoints();
      ASSERT_OK(machine->Train());
      ASSERT_OK(machine->Export());
      for (const char* folder : {"/model", "/run/exports"}) {
        ASSERT_TRUE(ReadTree(folder, machine->files) == ReadTree(folder, unbroken->files));
      }
    }
    EXPECT_GT(moment / stride, 20U);
  }

  static bool CutPower(Machine& machine, size_t moment) {
    machine.files.FailAfter(moment);
    static_cast<void>(machine.Train());
    const bool failed = machine.files.failed();
    Random random(moment);
    machine.files.CutPower(moment % 2 == 0 ? &random : nullptr);
    return failed;
  }

  static bool FailOnce(Machine& machine, size_t moment) {
    machine.files.FailOnceAfter(moment);
    const Status status = machine.Train();
    EXPECT_TRUE(status.ok() || status.message().find("Input/output error") != kNowhere)
        << status.message();
    const bool failed = machine.files.failed();
    machine.files.Repair();
    return failed;
  }
};

TEST_F(SharedLayerFault, APowerCutAtAnyMomentChangesNothing) { ExpectNothingLost({}, 3, CutPower); }

TEST_F(SharedLayerFault, AFailedOperationChangesNothing) { ExpectNothingLost({}, 149, FailOnce); }

TEST_F(SharedLayerFault, APowerCutWithATableOnDiskChangesNothing) {
  ExpectNothingLost({"tables.ids.cache_mib=1"}, 101, CutPower);
}

TEST_F(SharedLayerFault, AFailedOperationWithATableOnDiskChangesNothing) {
  ExpectNothingLost({"tables.ids.cache_mib=1"}, 601, FailOnce);
}

TEST_F(SharedLayerFault, WithoutHardLinksEveryCheckpointIsWhole) {
  const auto machine = NewMachine({"train.max_passes=4"});
  machine->files.RefuseHardLinks();
  ASSERT_OK(machine->Train());
  EXPECT_THAT(Lines(machine->logger.text),
              Contains(HasSubstr("not supported; so checkpoints cannot share files")).Times(1));
  EXPECT_THAT(Must(machine->files.List("/run/checkpoints/pass-00000004")),
              Not(Contains("table-ids.0.0")));
}

}  // namespace
}  // namespace psctl::test
