// Jobs of several processes, when nothing fails.
#include "tests/support/cluster.h"

#include <filesystem>

#include "engine/cluster/launch.h"
#include "tests/support/click_log.h"
#include "tests/support/table_probe.h"

namespace psctl::test {
namespace {

using Separate = ClusterTest;

TEST_F(Separate, ProcessesTrainAsOneWouldBitForBit) {
  Prepare(TwoPhaseJob(), 0);
  for (const size_t rows : {700, 3, 0, 1100, 60}) {
    Write(dir_ / fmt::format("parts/{}.csv.gz", rows), Gzip(ClickLog(rows, rows)));
  }
  Write(dir_ / "test.csv", ClickLog(700, 2));
  const Settings job = {"data.train=parts",
                        "data.eval=test.csv",
                        "phases.update.model.dropout=0.2",
                        "metrics.user=user",
                        "metrics.slice_by=position",
                        "dump.train=true",
                        "dump.eval=true",
                        "dump.fields=ad",
                        "train.passes_per_day=2",
                        "tables.ids.accessor.show_click_decay_rate=0.5",
                        "train.patience=9"};
  Train("one", job + Settings{"train.workers=6"});
  TrainOn({2, 3, "listed", job});
  TrainOn({0, 2, "hosted",
           job + Settings{"train.workers=3", "cluster.servers=2", "train.max_passes=2"}});
  TrainOn({0, 6, "hosted", job + Settings{"train.workers=1"}});
  for (const char* run : {"listed", "hosted"}) {
    EXPECT_TRUE(ExportedFiles(run) == ExportedFiles("one")) << run;
    EXPECT_TRUE(ReadTree(dir_ / run + "/dumps") == ReadTree(dir_ / "one/dumps")) << run;
    EXPECT_EQ(ReportsAsText(run), ReportsAsText("one"));
  }
  EXPECT_FALSE(Stat(dir_ / "hosted/servers").exists());
}

TEST_F(Separate, ManySmallJobsAllEndByThemselves) {
  Prepare(OnePhaseJob(), 100);
  for (int round = 0; round < 21; ++round) {
    const std::string run = fmt::format("run{}", round);
    const std::string said = TrainOn(
        {2, 2, run, {"train.workers=1", "train.mode=" + Words{"sync", "async", "geo"}[round % 3]}});
    EXPECT_THAT(said, ::testing::Not(HasSubstr("psctl: ")));
    EXPECT_EQ(CountExamples(run, "train"), 100);
  }
}

TEST_F(Separate, UnevenFilesAreTrainedOnceInEveryMode) {
  Prepare(TwoPhaseJob(), 0);
  for (const size_t rows : {1000, 7, 0}) {
    Write(dir_ / fmt::format("parts/{}.csv", rows), ClickLog(rows, 1));
  }
  int runs = 0;
  for (const Settings& mode :
       std::vector<Settings>{{"train.mode=sync"},
                             {"train.mode=sync", "train.shuffle_by=site"},
                             {"train.mode=async", "train.push_every=3"},
                             {"train.mode=async", "train.max_staleness=0", "train.shuffle_by=site"},
                             {"train.mode=geo"}}) {
    const std::string run = fmt::format("run{}", ++runs);
    TrainOn({2, 3, run, mode + Settings{"train.workers=1", "data.train=parts"}});
    EXPECT_EQ(CountExamples(run, "join"), 1007);
    EXPECT_EQ(CountExamples(run, "update"), 1007);
    double shows = 0;
    for (const auto& [key, row] : SavedRows(dir_ / run)) {
      shows += row.at("feature")[0] == 0 ? row.at("show")[0] : 0;
    }
    EXPECT_EQ(shows, 1007) << run;
  }
}

TEST_F(Separate, ACheckpointLoadsOnAnyNumberOfServers) {
  Prepare(OnePhaseJob(), 1500);
  std::string two_keys = "clicked,user,ad,site,tags,price,position\n";
  for (int i = 0; i < 750; ++i) two_keys += "1,ann,,,,1,1\n0,bob,,,,2,1\n";
  Write(dir_ / "two.csv", two_keys);
  for (const std::string data : {"train.csv", "two.csv"}) {
    const Settings job = {"data.train=" + data, "train.workers=1",
                          "tables.ids.optimizer.plugin=adam"};
    Train(data + "-whole", job + Settings{"train.workers=2"});
    TrainOn({3, 2, data + "-3", job + Settings{"train.max_passes=2"}});
    for (const size_t servers : {1, 2, 5}) {
      const std::string run = fmt::format("{}-{}", data, servers);
      std::filesystem::copy(dir_ / data + "-3", dir_ / run,
                            std::filesystem::copy_options::recursive);
      TrainOn({servers, 2, run, job});
      EXPECT_EQ(SavedRows(dir_ / run), SavedRows(dir_ / data + "-whole"));
      EXPECT_EQ(Predict(Export(run), data), Predict(Export(data + "-whole"), data));
    }
  }
}

TEST_F(Separate, FourWorkersAt64TrainLikeOneAt256) {
  Prepare(OnePhaseJob(), 2560);
  const Settings one = {"train.workers=1", "train.batch_size=256", "train.pass_rows=25600"};
  const Settings four = one + Settings{"train.batch_size=64"};
  const Settings sgd = {"tables.ids.optimizer.plugin=sgd", "phases.0.optimizer.plugin=sgd"};
  TrainOn({2, 1, "one", one + sgd});
  TrainOn({2, 4, "four", four + sgd});
  TableValues rows = SavedRows(dir_ / "one");
  for (auto& [key, row] : SavedRows(dir_ / "four")) {
    EXPECT_EQ(row["show"], rows[key]["show"]);
    ExpectClose(row["weight"] + row["vector"], rows[key]["weight"] + rows[key]["vector"], 0, 1e-5);
  }
  ExpectClose(Predict(Export("four")), Predict(Export("one")), 0, 1e-5);

  Write(dir_ / "train.csv", ClickLog(50'000, 1));
  Write(dir_ / "test.csv", ClickLog(10'000, 2));
  for (const std::string mode : {"async", "geo"}) {
    double gap = 0;
    for (int seed = 1; seed <= 5; ++seed) {
      const Settings common = {"train.mode=" + mode, "data.eval=test.csv",
                               fmt::format("seed={}", seed)};
      TrainOn({2, 1, "a", one + common});
      TrainOn({2, 4, "b", four + common});
      gap +=
          (Reports("b", "eval").at(0).Number("auc") - Reports("a", "eval").at(0).Number("auc")) / 5;
      for (const char* run : {"a", "b"}) std::filesystem::remove_all(dir_ / run);
    }
    EXPECT_NEAR(gap, 0, 0.01) << mode;
  }
}

TEST_F(Separate, AWarmStartWorksOnServersOfTheirOwn) {
  Prepare(OnePhaseJob(), 1000);
  Train("old");
  Train("one", {"train.init_from=old"});
  TrainOn({3, 2, "run", {"train.init_from=old", "train.workers=1"}});
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("one"));
}

TEST_F(Separate, MpirunNeedsNoAddressesAndNoSecret) {
  Prepare(TwoPhaseJob(), 2000);
  Train("one", {"train.workers=3"});
  const std::string train =
      kMpirun + std::string("-np 3 psctl train job.toml --output run --set train.workers=1");
  SucceedInShell(train + " --set train.max_passes=2");
  EXPECT_EQ(SucceedInShell(train),
            "trained: passes 4  examples 2000\ncheckpoint: run/checkpoints/pass-00000004\n");
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("one"));
  const Outcome refused = Shell(dir_.path(), train + " --set tables.ids.dim=3");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("tables.ids.dim is 3, but the checkpoint has 4"));
}

// With a stand-in for srun that sets what the real one does.
TEST_F(Separate, TheSlurmScriptStartsATaskOnEachRank) {
  Prepare(OnePhaseJob(), 1000);
  Write(dir_ / "bin/srun", R"(#!/bin/bash
    while [[ $1 == --* ]]; do shift; done
    export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1
    SLURM_PROCID=1 "$@" & SLURM_PROCID=0 "$@" && wait $!)");
  SucceedInShell(
      "chmod +x bin/srun; PATH=$PWD/bin:$PATH SLURM_CPUS_PER_TASK=16 bash '" PSCTL_SOURCE_DIR
      "/configs/cluster/slurm.sbatch' job.toml run");
  Train("one", {"train.workers=28"});
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("one"));
}

// Slurm signals the script before the time limit. tests/crosscheck/slurm.py has the real one do so.
TEST_F(Separate, TheSlurmScriptRequeuesItselfAndResumes) {
  Prepare(
      Replaced(OnePhaseJob(), "[train]", "[checkpoint]\nevery_passes = 1\n[train]\nepochs = 15"),
      1000);
  Write(dir_ / "bin/srun", R"(#!/bin/bash
    while [[ $1 == --* ]]; do shift; done
    export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1
    for rank in 0 1; do SLURM_PROCID=$rank "$@" & echo $! >> tasks; done
    status=0
    for each in $(jobs -p); do wait $each || status=$?; done
    exit $status)");
  Write(dir_ / "bin/scancel", "#!/bin/bash\nkill -TERM $(pgrep --parent $(paste -sd, tasks))");
  Write(dir_ / "bin/scontrol", "#!/bin/bash\necho \"$@\" > asked; kill -TERM 0");
  const std::string said = SucceedInShell(R"(
    chmod +x bin/*
    export PATH=$PWD/bin:$PATH SLURM_CPUS_PER_TASK=16 SLURM_JOB_ID=7
    script=')" PSCTL_SOURCE_DIR R"(/configs/cluster/slurm.sbatch'
    # The pipe ends only when the script and all of its tasks have.
    { setsid bash "$script" job.toml run & echo $! > batch; } 2>&1 | cat > first.log &
    until [[ -s run/metrics.jsonl ]] && (($(wc -l < run/metrics.jsonl) >= 3)); do
      kill -0 $! && sleep 0.01 || exit 1
    done
    kill -USR1 $(< batch)
    wait $!
    bash "$script" job.toml run 2>&1)");
  EXPECT_EQ(Read(dir_ / "asked"), "requeue 7\n");
  EXPECT_THAT(said, HasSubstr("resuming from"));
  Train("one", {"train.workers=28"});
  EXPECT_TRUE(ExportedFiles("run") == ExportedFiles("one"));
}

TEST_F(Separate, ACommandInSlurmsInteractiveShellIsOneProcess) {
  Prepare(OnePhaseJob(), 1000);
  const std::string step =
      "export SLURM_PTY_PORT=4000 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1 SLURM_PROCID=0\n"
      "train='psctl train job.toml --set cluster.deadline_seconds=5 --output'\n";
  const std::string secret = fmt::format("export PSCTL_SECRET='{}'\n", kSecret);
  Train("one");
  SucceedInShell(step + "$train plain");
  EXPECT_TRUE(ExportedFiles("plain") == ExportedFiles("one"));
  // `script` gives the shell a terminal, as --pty does.
  SucceedInShell(step + secret +
                 R"(script -qec "exec bash --norc -ic '$train typed; exit \$?'" /dev/null)");
  EXPECT_TRUE(ExportedFiles("typed") == ExportedFiles("one"));

  // The tasks of a step that such a shell starts inherit its variables, but not its terminal.
  SucceedInShell(step + secret +
                 "SLURM_PROCID=1 setsid -w $train step & setsid -w $train step; wait $!");
  Train("two", {"train.workers=4"});
  EXPECT_TRUE(ExportedFiles("step") == ExportedFiles("two"));
}

TEST_F(Separate, AnAccessorsInputArrivesExactly) {
  Write(dir_ / "job.toml", OnePhaseJob());
  std::string log = "clicked,user,ad,site,tags,price,position,time\n";
  for (int i = 0; i < 200; ++i) log += fmt::format("{},u{},a,s,t,1,1,1535709666\n", i % 2, i);
  Write(dir_ / "train.csv", log);
  const Settings job = {"tables.ids.accessor={plugin='conversions', column='time'}"};
  const auto expect = [this](const std::string& run) {
    const TableValues rows = SavedRows(dir_ / run);
    for (int i = 0; i < 200; ++i) {
      ASSERT_EQ(rows.at(KeyOf("user", fmt::format("u{}", i))).at("conversion")[0], 1535709666)
          << run;
    }
    EXPECT_EQ(rows.at(KeyOf("ad", "a")).at("conversion")[0], 200 * 1535709666.0) << run;
  };
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    Train(mode, job + Settings{"train.mode=" + mode});
    expect(mode);
  }
  TrainOn({2, 2, "cluster", job});
  expect("cluster");
}

TEST_F(Separate, AGeoRunResumesWithItsOptimizersStates) {
  // The net's state takes several frames on each server, and ends within a block.
  Prepare(TwoPhaseJob(), 3000);
  const Settings geo = {"train.mode=geo",
                        "train.workers=1",
                        "tables.ids.optimizer.plugin=adam",
                        "tables.ids.accessor.embedx_threshold=1",
                        "phases.1.model.hidden=[300, 300]",
                        "data.eval=train.csv"};
  Train("whole", geo + Settings{"train.eval_every_passes=1", "cluster.servers=2"});
  for (int passes = 1; passes <= 6; ++passes) {
    Train("resumed", geo + Settings{fmt::format("train.max_passes={}", passes),
                                    fmt::format("cluster.servers={}", 1 + passes % 3)});
  }
  const TableValues rows = SavedRows(dir_ / "resumed");
  EXPECT_TRUE(rows == SavedRows(dir_ / "whole"));
  EXPECT_EQ(Predict(Export("resumed")), Predict(Export("whole")));
  EXPECT_GT(rows.at(KeyOf("site", "site0")).at("vector_state")[4], 0);  // A mean of squares.
}

TEST(Launch, TakesRankAndSizeFromEachLauncher) {
  using Environment = std::map<std::string, std::string>;
  const auto read = [](const Environment& set, size_t trainers = 1) {
    ClusterSpec cluster;
    cluster.trainers = trainers;
    auto launch = Launch::Read(
        [&set](const char* name) {
          return set.contains(name) ? std::optional(set.at(name)) : std::nullopt;
        },
        std::nullopt, /*collective=*/false, &cluster);
    if (!launch.ok()) return launch.status().message();
    return fmt::format("{} of {}, {} servers on {}{}", launch->rank, cluster.trainers,
                       cluster.CountServers(), launch->listen_host, launch->is_mpi ? ", MPI" : "");
  };
  EXPECT_EQ(read({}), "0 of 1, 1 servers on 127.0.0.1");
  EXPECT_EQ(read({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}), "0 of 1, 1 servers on 127.0.0.1");
  EXPECT_EQ(read({{"RANK", "1"}, {"WORLD_SIZE", "2"}}), "0 of 1, 1 servers on 127.0.0.1");
  EXPECT_EQ(read({{"JOB_COMPLETION_INDEX", "7"}}), "0 of 1, 1 servers on 127.0.0.1");
  const Environment slurm = {
      {"SLURM_PROCID", "3"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_NUM_NODES", "2"}};
  EXPECT_EQ(read(slurm), "3 of 4, 4 servers on ::");
  Environment inner = {
      {"TORCHELASTIC_RUN_ID", "x"}, {"RANK", "1"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "2"}};
  inner.insert(slurm.begin(), slurm.end());
  EXPECT_EQ(read(inner), "1 of 2, 2 servers on 127.0.0.1");
  inner = {{"OMPI_COMM_WORLD_RANK", "2"},
           {"OMPI_COMM_WORLD_SIZE", "3"},
           {"OMPI_COMM_WORLD_LOCAL_SIZE", "1"}};
  EXPECT_EQ(read(inner), "2 of 3, 3 servers on ::, MPI");
  inner["PSCTL_SERVERS"] = "a:1, b:1";
  EXPECT_EQ(read(inner), "2 of 3, 2 servers on 127.0.0.1");
  EXPECT_EQ(
      read({{"JOB_COMPLETION_INDEX", "2"}, {"PSCTL_TRAINERS", "4"}, {"PSCTL_HOST", "10.0.0.7"}}),
      "2 of 4, 4 servers on 10.0.0.7");

  EXPECT_THAT(read(slurm, 2), HasSubstr("cluster.trainers is 2, but SLURM_STEP_NUM_TASKS is 4"));
  EXPECT_THAT(read({}, 2), HasSubstr("--index or PSCTL_RANK"));
  EXPECT_THAT(read({{"PSCTL_RANK", "2"}}, 2), HasSubstr("no trainer 2 among 2"));
  EXPECT_THAT(read({{"PSCTL_RANK", "one"}}), HasSubstr("PSCTL_RANK: expected a whole number"));
  EXPECT_THAT(read({{"PSCTL_SERVERS", "a:1,a:1"}}), HasSubstr("PSCTL_SERVERS: a:1 is there twice"));
}

}  // namespace
}  // namespace psctl::test
