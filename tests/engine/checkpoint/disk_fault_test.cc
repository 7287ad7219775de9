// Whole runs on a disk that fails at every possible moment.
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/export/exporter.h"
#include "engine/inference/model.h"
#include "engine/publish/rewind.h"
#include "engine/train/save_schedule.h"
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"
#include "tests/support/machine.h"
#include "tests/support/serving.h"

namespace psctl::test {
namespace {

TEST(DiskFault, APowerCutAtAnyMomentChangesNothing) {
  const Settings settings = {"checkpoint.every_passes=1"};
  Machine unbroken(settings);
  ASSERT_OK(unbroken.Train());
  const Tree expected = unbroken.Result();
  for (size_t changes = 0;; ++changes) {
    SCOPED_TRACE(changes);
    Machine machine(settings);
    machine.files.FailAfter(changes);
    const Status status = machine.Train();
    // Only the removal of retired checkpoints may fail without ending the run.
    const bool failed = machine.files.failed();
    ASSERT_EQ(status.ok() && machine.logger.text.find("trying again") == std::string::npos, !failed)
        << status.message();
    Random random(changes);
    machine.files.CutPower(changes % 2 == 0 && failed ? &random : nullptr);
    const std::vector<uint64_t> kept = machine.WholeCheckpoints();
    if (!status.ok()) {
      ASSERT_OK(machine.Train());
    }
    ASSERT_TRUE(machine.Result() == expected);
    if (failed) continue;
    EXPECT_THAT(kept, ::testing::ElementsAre(3, 4));
    EXPECT_GT(changes, 80U);
    break;
  }
}

TEST(DiskFault, APowerCutPublishesNothingTwiceOrInPart) {
  const Settings settings = {"publish.keep=1", "train.passes_per_day=3", "train.pass_rows=20"};
  Machine unbroken(settings);
  ASSERT_OK(unbroken.Train());
  const Tree expected = unbroken.Result();
  const Tree versions = ReadTree("/run/exports", unbroken.files);
  ASSERT_THAT(Must(unbroken.files.List("/run/exports")),
              ::testing::ElementsAre("00000003-base", "00000004-delta", "00000005-delta"));
  for (size_t changes = 0;; ++changes) {
    SCOPED_TRACE(changes);
    Machine machine(settings);
    machine.files.FailAfter(changes);
    const bool done = machine.Train().ok() && !machine.files.failed();
    Random random(changes);
    machine.files.CutPower(changes % 2 == 0 && !done ? &random : nullptr);
    for (const VersionName name : Must(ListVersions(machine.files, "/run/exports"))) {
      ASSERT_OK(Model::Load(machine.files, "/run/exports/" + name.ToString()).status());
      ASSERT_LE(name.number, machine.WholeCheckpoints().back());
    }
    if (!done) {
      ASSERT_OK(machine.Train());
    }
    ASSERT_TRUE(machine.Result() == expected);
    ASSERT_TRUE(ReadTree("/run/exports", machine.files) == versions);
    if (done) break;
  }
}

TEST(DiskFault, ARewindThatIsCutShortCanBeMadeAgainOrLeft) {
  for (size_t changes = 0;; ++changes) {
    SCOPED_TRACE(changes);
    Machine machine({"publish.keep=9", "checkpoint.keep=3"});
    ASSERT_OK(machine.Train());
    ASSERT_OK(machine.Export());
    const uint64_t expected = Must(StoredModel::Open(machine.files, "/model")).id();
    const auto rewind = [&] {
      return Rewind(machine.files, Plugins(), {"/run", "2", {}, {}}).status();
    };
    machine.files.FailAfter(changes);
    const bool done = rewind().ok();
    Random random(changes);
    machine.files.CutPower(&random);
    if (!done && changes % 2 == 0) {
      ASSERT_OK(rewind());
    }
    ASSERT_OK(machine.Train());
    ASSERT_OK(machine.Export("/run/exports"));
    EXPECT_EQ(Must(StoredModel::Open(machine.files, "/model")).id(), expected);
    if (done) break;
  }
}

TEST(DiskFault, AFullDiskKeepsTheCheckpointBefore) {
  size_t failures = 0;
  for (size_t changes = 0;; changes += 3, ++failures) {
    Machine machine({"train.mode=async", "cluster.servers=2", "checkpoint.every_passes=1",
                     "checkpoint.keep=1"});
    machine.files.FillAfter(changes);
    const Status status = machine.Train();
    if (status.ok()) break;
    EXPECT_THAT(status.message(), HasSubstr("No space left on device"));
    machine.files.Repair();
    // Metrics are written only once there is a first checkpoint.
    const bool began = Stat("/run/metrics.jsonl", machine.files).bytes > 0;
    EXPECT_GE(machine.WholeCheckpoints().size(), began ? 1U : 0U);
    for (const auto& [path, contents] : ReadTree("/", machine.files)) {
      EXPECT_THAT(path, ::testing::Not(HasSubstr(".tmp/")));
    }
    ASSERT_OK(machine.Train());
    EXPECT_THAT(machine.WholeCheckpoints(), ::testing::ElementsAre(4));
  }
  EXPECT_GT(failures, 20U);
}

TEST(DiskFault, KeepingFewerCheckpointsGetsAFullDiskGoingAgain) {
  Machine machine({"checkpoint.every_passes=1", "checkpoint.keep=9"});
  ASSERT_OK(machine.Train({"train.max_passes=3"}));
  machine.files.FillUp();
  EXPECT_THAT(machine.Train().message(), HasSubstr("No space left on device"));
  EXPECT_THAT(machine.WholeCheckpoints(), ::testing::ElementsAre(1, 2, 3));
  ASSERT_OK(machine.Train({"checkpoint.keep=1"}));
  EXPECT_THAT(machine.WholeCheckpoints(), ::testing::ElementsAre(4));
}

TEST(DiskFault, ACheckpointThatAReaderHoldsOpenIsRemovedLater) {
  Machine machine({"checkpoint.every_passes=1", "checkpoint.keep=1"});
  ASSERT_OK(machine.Train({"train.max_passes=1"}));
  std::shared_ptr<void> reader =
      machine.files.HoldOpen("/run/checkpoints/pass-00000001/table-ids.0");
  ASSERT_OK(machine.Train({"train.max_passes=3"}));
  EXPECT_THAT(machine.logger.text, HasSubstr("not empty; trying again"));
  EXPECT_THAT(machine.WholeCheckpoints(), ::testing::ElementsAre(3));
  reader.reset();
  ASSERT_OK(machine.Train());
  EXPECT_THAT(Must(machine.files.List("/run/checkpoints")),
              ::testing::ElementsAre("pass-00000004"));
}

TEST(DiskFault, ARunOpensWhereLocksAreMandatory) {
  MemoryFileSystem files;
  for (int opening = 0; opening < 2; ++opening) {
    const RunDirectory run = Must(RunDirectory::Open(files, "/run"));
    ASSERT_FALSE(files.OpenInput("/run/psctl-run").ok());
    EXPECT_EQ(RunDirectory::Open(files, "/run").status().code(), Status::Code::kUnavailable);
  }
  EXPECT_EQ(Read("/run/psctl-run", files), kRunMarkerText);
}

TEST(DiskFault, AServerThatWakesCannotWriteIntoALaterTryAtItsCheckpoint) {
  MemoryFileSystem files;
  RunDirectory run = Must(RunDirectory::Open(files, "/run"));
  const std::string abandoned = Must(run.BeginCheckpoint({3}));
  run.Abandon({3});
  const std::string current = Must(run.BeginCheckpoint({3}));
  EXPECT_FALSE(files.OpenOutput(abandoned + "/table-ids.0", FileSystem::Mode::kReplace).ok());
  EXPECT_THAT(Must(files.List(current)), ::testing::IsEmpty());
}

// The life of an online run, one command after another. Each is a test of its own.
class OneFailure : public ::testing::TestWithParam<std::string> {
 protected:
  static Status Train(Machine& machine, uint64_t passes, StartOptions start = {},
                      const Settings& more = {}) {
    const Settings settings = {
        "online.split_minutes=720",  "online.poll_seconds=1",
        "checkpoint.keep=2",         "checkpoint.keep_hours=0",
        "checkpoint.keep_days=0",    "publish.keep=1",
        "phases.0.model.hidden=[4]", fmt::format("train.max_passes={}", passes)};
    return machine.Train(Must(ParseJob(AsOnline(OnePhaseJob()), settings + more)), start);
  }

  static Status Do(const std::string& command, Machine& machine) {
    if (command == "Train") return Train(machine, 1);
    if (command == "Resume") return Train(machine, 3);
    if (command == "Rewind") {
      return Rewind(machine.files, Plugins(), {"/run", {}, {"3"}, {}}).status();
    }
    if (command == "Export") return machine.Export();
    if (command == "Migrate") {
      return Train(machine, 4, {.migrate = true}, {"phases.0.data_norm=true"});
    }
    if (command == "Restart") {
      return Train(machine, 1, {.restart = true, .replace_published = true});
    }
    // A try that got far enough has used the attempt up, and has only its base left to publish.
    PSCTL_ASSIGN(const bool is_aside, Exists(machine.files, "/run/attempts/1"));
    const RewindOptions options =
        is_aside ? RewindOptions{"/run", {}, {}, {}, 1} : RewindOptions{"/run", "4", {}, {}};
    return Rewind(machine.files, Plugins(), options).status();
  }

  // The contents of all tables and nets, wherever in the run they lie now.
  static std::set<std::string> TrainedState(Machine& machine) {
    std::set<std::string> contents;
    if (!Stat("/run", machine.files).exists()) return contents;
    for (const auto& [path, bytes] : ReadTree("/run", machine.files)) {
      EXPECT_THAT(path, ::testing::Not(HasSubstr(".damaged")));
      const bool is_retired = DirName(path).ends_with(".tmp");
      if (IsPartFileName(BaseName(path)) && !is_retired) contents.insert(bytes);
    }
    return contents;
  }

  // The run's model and the served one, and the passes that the metrics have.
  static Tree Models(Machine& machine) {
    Tree tree;
    for (const std::string from : {"/run", "/run/exports"}) {
      ExportOptions options = {{from}, "/models" + from + "-model"};
      Must(ExportModel(machine.files, Plugins(), options));
      for (const auto& [name, bytes] : ReadTree(options.to, machine.files)) {
        tree[from + name] = bytes;
      }
    }
    const std::string metrics = Read("/run/metrics.jsonl", machine.files);
    for (const std::string_view line : Lines(metrics)) {
      if (line.find("seconds") != kNowhere) tree["metrics"] += line.substr(0, line.find("seconds"));
    }
    return tree;
  }

  static std::vector<std::string> Commands() {
    return {"Train", "Resume", "Rewind", "Export", "Migrate", "Restart", "BringBack"};
  }
};

TEST_P(OneFailure, AtEachFileOperationLosesNothing) {
  Machine unbroken;
  for (const int split : {0, 1, 2, 3}) {
    const std::string folder =
        "/logs/" + TimeSplitName(*ParseDay("20260101") + 720 * int64_t{split});
    Write(folder + "/part.csv", ClickLog(20, split), unbroken.files);
    Write(folder + "/_SUCCESS", "", unbroken.files);
  }
  for (const std::string& command : Commands()) {
    if (command == GetParam()) break;
    ASSERT_OK(Do(command, unbroken));
  }
  const Tree before = ReadTree("/", unbroken.files);
  const std::set<std::string> state_before = TrainedState(unbroken);
  ASSERT_OK(Do(GetParam(), unbroken));
  std::set<std::string> kept = TrainedState(unbroken);
  std::erase_if(kept, [&](const std::string& bytes) { return !state_before.contains(bytes); });
  const Tree expected = Models(unbroken);

  size_t operations = 0;
  for (bool failed = true; failed; ++operations) {
    SCOPED_TRACE(operations);
    Machine machine;
    for (const auto& [path, bytes] : before) Write("/" + path, bytes, machine.files);
    machine.files.FailOnceAfter(operations);
    const Status status = Do(GetParam(), machine);
    failed = machine.files.failed();
    machine.files.Repair();
    ASSERT_TRUE(std::ranges::includes(TrainedState(machine), kept));
    machine.WholeCheckpoints();
    for (const VersionName name : Must(ListVersions(machine.files, "/run/exports"))) {
      ASSERT_OK(Model::Load(machine.files, "/run/exports/" + name.ToString()).status());
    }
    if (!status.ok()) {
      ASSERT_THAT(status.message(), HasSubstr("Input/output error"));
      ASSERT_OK(Do(GetParam(), machine));
    }
    ASSERT_TRUE(std::ranges::includes(TrainedState(machine), kept));
    ASSERT_TRUE(Models(machine) == expected);
  }
  EXPECT_GT(operations, 30U);
}

INSTANTIATE_TEST_SUITE_P(DiskFault, OneFailure,
                         ::testing::Values("Train", "Resume", "Rewind", "Export", "Migrate",
                                           "Restart", "BringBack"));

TEST(DiskFault, ReplacingAModelLeavesTheOldOneOrTheNew) {
  Machine machine({"checkpoint.every_passes=1"});
  ASSERT_OK(machine.Train());
  for (size_t changes = 0;; ++changes) {
    ASSERT_OK(machine.Export("/run/checkpoints/pass-00000003"));
    EXPECT_EQ(Must(machine.files.List("/model")).size(), 3U);
    machine.files.FailAfter(changes);
    const bool done = machine.Export().ok();
    Random random(changes);
    machine.files.CutPower(&random);
    ASSERT_OK(Model::Load(machine.files, "/model").status());
    if (done) break;
  }
}

TEST(Checkpoints, ByDefaultTheyFollowTheClockAndNotThePasses) {
  Machine machine({"train.pass_rows=10", "checkpoint.keep=100"});
  machine.clock.tick = 0;
  ASSERT_OK(machine.Train());
  EXPECT_THAT(machine.WholeCheckpoints(), ::testing::ElementsAre(10));

  // A pass that ends while the last save is being written gets none.
  Machine slow({"train.pass_rows=2", "checkpoint.keep=100"});
  slow.clock.tick = 60;
  ASSERT_OK(slow.Train());
  EXPECT_GT(slow.WholeCheckpoints().size(), 1U);
}

TEST(SaveSchedule, SavingTakesATwentiethOfTheTimeWithinBounds) {
  for (const auto& [seconds, wait] : {std::pair(0.1, 10), {2, 40}, {30, 60}}) {
    SaveSchedule schedule;
    schedule.NoteSave(100 - seconds, 100);
    EXPECT_FALSE(schedule.IsDueBetweenPasses(99.5 + wait));
    EXPECT_TRUE(schedule.IsDueBetweenPasses(100 + wait));
    EXPECT_FALSE(schedule.IsDueInPass(159, 0));
    EXPECT_TRUE(schedule.IsDueInPass(160, 0));
    EXPECT_FALSE(schedule.IsDueInPass(160, 101));
  }
}

}  // namespace
}  // namespace psctl::test
