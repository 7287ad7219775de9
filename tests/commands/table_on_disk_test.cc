// tables.NAME.cache_mib, with tables that are several times their cache.
#include "engine/base/random.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

class TablesOnDisk : public RankTest {
 protected:
  // About 60,000 keys, of which a cache of 1 MiB holds fewer than 10,000.
  TablesOnDisk() {
    Write(dir_ / "job.toml", OnePhaseJob());
    Random random(1);
    const auto id = [&random] { return random.Below(1 + random.Below(1 + random.Below(100'000))); };
    std::string text = "clicked,user,ad,site,tags,price,position\n";
    for (int row = 0; row < 12'000; ++row) {
      text += fmt::format("{},u{},a{},s{},{}|{}|{}|{},1,1\n", random.Below(2), id(), id(), id(),
                          id(), id(), id(), id());
    }
    Write(dir_ / "train.csv", text);
  }

  void ExpectSameAsInMemory(const std::string& run, const Settings& settings) {
    SCOPED_TRACE(run);
    const Settings job = job_ + settings;
    Train(run + "-memory", job);
    Train(run, job + on_disk_ + Settings{"train.max_passes=4"});
    Train(run, job + on_disk_);
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles(run + "-memory"));
    EXPECT_TRUE(ReadTree(dir_ / run + "/exports") == ReadTree(dir_ / run + "-memory/exports"));
    EXPECT_EQ(Inspect(run).Text("tables.ids.keys"),
              Inspect(run + "-memory").Text("tables.ids.keys"));
  }

  const Settings job_ = {"train.pass_rows=2000", "train.passes_per_day=3", "publish.gate=false"};
  const Settings on_disk_ = {"tables.ids.cache_mib=1"};
};

TEST_F(TablesOnDisk, GiveTheSameModelAndVersionsWithEveryAccessor) {
  for (const std::string accessor : {"ctr", "sparse", "bf16"}) {
    ExpectSameAsInMemory(accessor, {"tables.ids.accessor.plugin=" + accessor});
  }
  ExpectSameAsInMemory("foreign", {"tables.ids.accessor.plugin=" + TestPlugin("probe1")});
  ExpectSameAsInMemory(
      "evicting",
      {"tables.ids.accessor.embedx_threshold=1.5", "tables.ids.accessor.show_click_decay_rate=0.5",
       "tables.ids.accessor.delete_threshold=0.3", "tables.ids.accessor.base_threshold=0.5",
       "tables.ids.accessor.delta_threshold=0.5", "cluster.servers=3"});
  EXPECT_GT(Inspect("ctr").Number("tables.ids.keys"), 40'000);
}

TEST_F(TablesOnDisk, GiveTheSameModelInEveryMode) {
  for (const std::string mode : {"async", "geo", "collective"}) {
    ExpectSameAsInMemory(mode, {"train.mode=" + mode, "train.workers=1"});
  }
  for (const std::string placement : {"split", "replicated"}) {
    const Settings job = job_ + Settings{"tables.ids.placement=" + placement};
    TrainOnRanks(2, placement, job + on_disk_);
    TrainOnRanks(2, placement + "-memory", job);
    EXPECT_TRUE(ExportedFiles(placement) == ExportedFiles(placement + "-memory"));
    EXPECT_TRUE(ExportedFiles(placement + "/exports") == ExportedFiles(placement));
  }
}

TEST_F(TablesOnDisk, ARunMayMoveBetweenMemoryAndDiskAndChangeItsRows) {
  Train("unbroken", job_);
  Train("run", job_ + Settings{"train.max_passes=2"});
  Train("run",
        job_ + on_disk_ + Settings{"train.max_passes=4", "tables.ids.cache_directory=ssd/rows"});
  Train("run", job_);
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("unbroken"));
  EXPECT_THAT(Must(Disk().List(dir_ / "ssd/rows")), ::testing::IsEmpty());

  const Settings warm = job_ + Settings{"train.init_from=run", "train.allow_label_leak=true",
                                        "tables.ids.accessor.plugin=bf16", "train.max_passes=1"};
  Train("warm", warm + on_disk_);
  Train("warm-memory", warm);
  EXPECT_TRUE(ExportedFiles("warm") == ExportedFiles("warm-memory"));
}

TEST_F(TablesOnDisk, CheckCountsTheCacheAsMemoryAndTheRowsAsDisk) {
  const Fields report(Succeed({"check", "job.toml", "--json", "--set", on_disk_[0]}));
  EXPECT_EQ(report.Number("memory.tables"), 1 << 20);
  EXPECT_GT(report.Number("tables.ids.disk_bytes"), 100 * report.Number("tables.ids.keys"));
}

TEST_F(TablesOnDisk, SettingsThatNeedAllRowsInMemoryAreRefused) {
  ExpectFailure(TrainCommand("run", on_disk_ + Settings{"tables.ids.max_memory_mib=5"}), 2,
                {"max_memory_mib", "only one of the two"});
  ExpectFailure(TrainCommand("run", on_disk_ + Settings{"tables.ids.weight_decay=1e-6"}), 2,
                {"weight_decay", "remove cache_mib"});
  ExpectFailure(TrainCommand("run", {"tables.ids.cache_directory=ssd"}), 2, {"set cache_mib too"});
  ExpectFailure(TrainCommand("run", on_disk_ + Settings{"tables.ids.cache_directory=train.csv/x"}),
                1, {"train.csv"});
}

}  // namespace
}  // namespace psctl::test
