// Whole runs inside the test's process, on a disk in memory that can fail and lose power.
#pragma once

#include <mutex>

#include "engine/base/text.h"
#include "engine/export/exporter.h"
#include "engine/rpc/secret.h"
#include "engine/train/trainer.h"
#include "tests/support/click_log.h"
#include "tests/support/command_line.h"
#include "tests/support/memory_file_system.h"

namespace psctl::test {

struct WarningLog final : Logger {
  void Info(std::string_view /*line*/) override {}
  void Warning(std::string_view line) override {
    const std::lock_guard lock(mutex);
    text.append(line) += '\n';
    // No fault of a disk may pass for damage or absence.
    EXPECT_THAT(std::string(line), ::testing::ContainsRegex(allowed));
  }
  bool interactive() const override { return false; }
  void ShowStatus(std::string_view /*line*/) override {}

  std::string allowed =
      "already finished|will score badly|newer than this checkpoint|[tT]rying again|tried "
      "again|waiting until|cannot share files";
  std::mutex mutex;
  std::string text;
};

// Each look at it takes a tick.
struct TickingClock final : Clock {
  double Now() const override { return seconds += tick; }
  double UnixTime() const override { return seconds; }
  void Sleep(double /*seconds*/) const override {}
  int tick = 1;
  mutable std::atomic<int> seconds = 0;
};

class Machine {
 public:
  explicit Machine(const Settings& more = {})
      : settings_(Settings{"train.pass_rows=25", "checkpoint.keep=2", "data.eval=/test.csv",
                           "train.batch_size=8", "phases.join.model.hidden=[4]"} +
                  more) {
    Write("/train.csv", ClickLog(100, 1), files);
    Write("/test.csv", ClickLog(50, 2), files);
  }

  Status Train(const Settings& more = {}, StartOptions start = {}) {
    return Train(Must(ParseJob(TwoPhaseJob(), settings_ + more)), start);
  }

  Status Train(const Job& job, StartOptions start) {
    TrainerStatus status(logger, job.metrics.stall_seconds);
    return psctl::Train({files, clock, *transport_, logger, stop_, UINT64_MAX, status}, job,
                        {"/run", start})
        .status();
  }

  Status Export(const std::string& from = "/run") {
    return ExportModel(files, Plugins(), {{from}, "/model"}).status();
  }

  // The exported model, and the metrics without their timings.
  Tree Result() {
    EXPECT_TRUE(IsOk(Export()));
    Tree tree = ReadTree("/model", files);
    const std::string log = Read("/run/metrics.jsonl", files);
    for (const std::string_view line : Split(log, '\n')) {
      tree["metrics"] += line.substr(0, line.find("seconds"));
    }
    return tree;
  }

  std::vector<uint64_t> WholeCheckpoints() {
    std::vector<uint64_t> passes;
    for (const CheckpointName& name : Must(ListCheckpoints(files, "/run"))) {
      EXPECT_TRUE(IsOk(Must(Checkpoint::Open(files, name.path)).Verify(files)));
      passes.push_back(name.id.passes);
    }
    return passes;
  }

  MemoryFileSystem files;
  WarningLog logger;
  TickingClock clock;

 private:
  const Settings settings_;
  const std::unique_ptr<Transport> transport_ = NewTcpTransport(RandomSecret());
  std::atomic<bool> stop_ = false;
};

}  // namespace psctl::test
