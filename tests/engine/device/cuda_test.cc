// train.device = "cuda" through the binary: on a GPU if there is one, and on the simulator in
// tests/devices.
#include <csignal>
#include <filesystem>
#include <sstream>

#include "engine/base/clock.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_layout.h"
#include "engine/device/cuda_module.h"
#include "tests/support/click_log.h"
#include "tests/support/ranks.h"

namespace psctl::test {
namespace {

constexpr const char* kCudaModule = "/lib/psctl/modules/cuda.so";

Result<std::vector<std::string>> ListGpus(const std::string& module) {
  PSCTL_ASSIGN(const CudaModule* cuda, CudaModule::Load(module));
  return cuda->list_gpus();
}

class GpuTest : public RankTest {
 protected:
  // Makes a psctl that has this file as its CUDA module, or none.
  std::string PsctlWith(const std::optional<std::string>& module) {
    namespace fs = std::filesystem;
    fs::create_directories(dir_ / "prefix/lib");
    fs::copy(PSCTL_BUILD_DIR "/psctl", dir_ / "prefix");
    fs::copy(PSCTL_BUILD_DIR "/lib/psctl", dir_ / "prefix/lib/psctl", fs::copy_options::recursive);
    fs::remove(dir_ / "prefix" + kCudaModule);
    if (module) fs::create_symlink(*module, dir_ / "prefix" + kCudaModule);
    return dir_ / "prefix/psctl";
  }

  Outcome TrainWith(const std::string& psctl, const std::string& run, const Settings& settings) {
    return Process(dir_.path(), TrainCommand(run, settings), {.program = psctl.c_str()}).Wait();
  }
};

TEST_F(GpuTest, WithoutTheModuleOrAGpuNothingIsTrained) {
  Prepare(OnePhaseJob(), 10);
  const auto expect = [this](const Outcome& outcome, const std::string& cause) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("train.device: " + cause));
    EXPECT_FALSE(Stat(dir_ / "run").exists());
  };
  const std::string psctl = PsctlWith(std::nullopt);
  expect(TrainWith(psctl, "run", {"train.device=cuda"}),
         "the CUDA module, which is built only with the CUDA Toolkit, is missing");
  Write(dir_ / "prefix" + kCudaModule, "");
  expect(TrainWith(psctl, "run", {"train.device=cuda"}), "the CUDA module cannot be loaded");
  if (!Stat(std::string(PSCTL_BUILD_DIR) + kCudaModule).exists()) return;
  expect(Shell(dir_.path(),
               "CUDA_VISIBLE_DEVICES= psctl train job.toml --output run --set train.device=cuda"),
         "no GPU can be used");
}

TEST_F(GpuTest, TheDeviceTestsNeedOnlyCudaAndNccl) {
  if (kSanitized) GTEST_SKIP() << "sanitizers add libraries";
  const std::string needed =
      SucceedInShell("readelf -d '" PSCTL_BUILD_DIR
                     "/tests/psctl_devices' | sed -n 's/.*NEEDED.*\\[\\([^.]*\\).*/\\1/p'");
  EXPECT_THAT(Lines(needed), ::testing::Contains("libc"));
  EXPECT_THAT(Lines(needed),
              ::testing::IsSubsetOf({"libcublas", "libcublasLt", "libnccl", "libm", "libc",
                                     "ld-linux-x86-64", "ld-linux-aarch64"}));
}

class Gpu : public GpuTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const std::string module = GetParam() == "Real" ? std::string(PSCTL_BUILD_DIR) + kCudaModule
                                                    : PSCTL_BUILD_DIR
                                   "/tests/plugins/simulated_cuda.so";
    auto gpus = ListGpus(module);
    if (!gpus.ok()) GTEST_SKIP() << gpus.status().message();
    gpus_ = gpus->size();
    psctl_ = PsctlWith(module);
    Prepare(TwoPhaseJob(), 640);
  }

  void TrainOnGpu(const std::string& run, const Settings& settings) {
    const Outcome outcome = TrainWith(psctl_, run, Settings{"train.device=cuda"} + settings);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  // Like TrainOnGpu, on that many ranks unless it is 0.
  void TrainOnGpus(size_t ranks, const std::string& run, const Settings& settings) {
    if (ranks == 0) return TrainOnGpu(run, Settings{"train.workers=1"} + settings);
    TrainOnRanks(ranks, run, Settings{"train.device=cuda"} + settings, psctl_);
  }

  // Gives both phases a bundled optimizer. With `as_users_own`, they get a copy of its file, which
  // has the same name, and so runs on the host.
  Settings Optimizer(const std::string& name, bool as_users_own = false) {
    const std::string file = name + ".so";
    Write(dir_ / file, Read(PSCTL_BUILD_DIR "/lib/psctl/optimizers/" + file));
    // With a smaller epsilon, rounding decides the step of a weight whose gradient is about 0.
    const std::string value =
        fmt::format("optimizer={{plugin='{}', learning_rate=0.01{}}}",
                    as_users_own ? dir_ / file : name, name == "sgd" ? "" : ", epsilon=1e-4");
    return {"phases.join." + value, "phases.update." + value};
  }

  // All that a net's update depends on, in nets of several blocks of weights. The last step has
  // examples for only one rank.
  const Settings rich_ = {"tables.ids.optimizer={plugin='sgd'}",
                          "train.precision=fp32",
                          "train.pass_rows=210",
                          "train.batch_size=32",
                          "train.warmup_steps=4",
                          "train.cooldown=0.5",
                          "phases.join.model.hidden=[70, 9]",
                          "phases.join.l2=0.05",
                          "phases.update.model={type='dnn', hidden=[70, 9], norm='batch'}",
                          "phases.update.l2=0.05",
                          "phases.update.clip_norm=0.5"};
  const Settings split_ = {"phases.join.model.split=['columns', 'rows']"};
  const Settings sgd_ = {
      "tables.ids.optimizer={plugin='sgd'}", "phases.join.optimizer={plugin='sgd'}",
      "phases.update.optimizer={plugin='sgd'}", "train.pass_rows=130", "train.precision=fp32"};
  size_t gpus_ = 0;
  std::string psctl_;
};

TEST_P(Gpu, EveryModeGivesTheCpusModel) {
  for (const std::string mode : {"sync", "async", "geo", "collective"}) {
    const Settings settings =
        sgd_ + Settings{"train.mode=" + mode, "phases.update.model.type=deepfm",
                        mode == "sync" ? "train.workers=3" : "train.workers=1"};
    Train("cpu-" + mode, settings);
    TrainOnGpu(mode, settings);
    ExpectSameModel(mode, "cpu-" + mode, {"join", "update"});
  }
}

TEST_P(Gpu, EachPrecisionLearnsAndResumesBitForBit) {
  Write(dir_ / "train.csv", ClickLog(4000, 1));
  Write(dir_ / "test.csv", ClickLog(2000, 2));
  Train("cpu", {"data.eval=test.csv"});
  for (const std::string precision : {"tf32", "bf16"}) {
    TrainOnGpu(precision, {"data.eval=test.csv", "train.precision=" + precision});
    EXPECT_NEAR(Reports(precision, "eval").at(0).Number("auc"),
                Reports("cpu", "eval").at(0).Number("auc"), 0.01);
  }
  TrainOnGpu("resumed", {"train.max_passes=3"});
  TrainOnGpu("resumed", {});
  EXPECT_TRUE(CheckpointFiles("resumed") == CheckpointFiles("tf32"));
}

TEST_P(Gpu, RanksOverNcclGiveTheCpusModel) {
  if (gpus_ < 2) GTEST_SKIP() << "this needs two GPUs";
  const size_t ranks = std::min<size_t>(gpus_, 3);
  Train("cpu", sgd_ + Settings{fmt::format("train.workers={}", ranks)});
  for (const std::string placement : {"split", "replicated"}) {
    TrainOnRanks(ranks, placement,
                 sgd_ + split_ + Settings{"train.device=cuda", "tables.ids.placement=" + placement},
                 psctl_);
    ExpectSameModel(placement, "cpu", {"join", "update"});
  }
  const Outcome crowded = Mpirun(OnRanks(gpus_ + 1, "crowded", {"train.device=cuda"}, psctl_));
  EXPECT_THAT(crowded.err, HasSubstr("each rank needs a GPU of its own"));
}

TEST_P(Gpu, RanksThatEncryptDoWithoutNccl) {
  if (gpus_ < 2) GTEST_SKIP() << "this needs two GPUs";
  Train("cpu", sgd_);
  // The simulator's NCCL would be refused.
  const Outcome outcome =
      Mpirun(Words{"-x", "PSCTL_ENCRYPTION=always", "-x", "PSCTL_SIMULATOR_NCCL_VERSION=22501"} +
             OnRanks(2, "run", sgd_ + split_ + Settings{"train.device=cuda"}, psctl_));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  ExpectSameModel("run", "cpu", {"join", "update"});
}

// The run goes on with the plugin, which shows that the stored state is right too.
TEST_P(Gpu, EachOptimizerOnTheDeviceGivesWhatItsPluginGives) {
  for (const std::string name : {"sgd", "adam", "adam_d2sum"}) {
    const Settings settings =
        rich_ + Optimizer(name) + Settings{"train.workers=1", "cluster.servers=2"};
    Train("cpu-" + name, settings);
    TrainOnGpu(name, settings + Settings{"train.max_passes=2"});
    Train(name, settings);
    ExpectSameModel(name, "cpu-" + name, {"join", "update"}, 1e-4);
  }
}

TEST_P(Gpu, AWarmStartWithPlateausGivesTheCpusModel) {
  // The labels are the opposite of those that training learns, so the rates fall.
  Write(dir_ / "test.csv", ClickLog(300, 2));
  SucceedInShell("sed -i 's/^0,/x,/; s/^1,/0,/; s/^x,/1,/' test.csv");
  const Settings first = rich_ + Optimizer("adam") + Settings{"train.workers=1"};
  Train("first", first);
  const Settings settings = first + Settings{"train.init_from=first", "train.allow_label_leak=true",
                                             "data.eval=test.csv",    "train.eval_every_passes=1",
                                             "train.plateau=1",       "train.stop_metric=logloss"};
  Train("cpu", settings);
  TrainOnGpu("run", settings);
  EXPECT_LT(Reports("run", "train").back().Number("plateau_scale"), 1);
  ExpectSameModel("run", "cpu", {"join", "update"}, 1e-4);
}

TEST_P(Gpu, RanksThatKeepTheNetGiveWhatTheHostGives) {
  if (gpus_ < 2) GTEST_SKIP() << "this needs two GPUs";
  const size_t ranks = std::min<size_t>(gpus_, 3);
  const Settings settings = rich_ + split_ + Optimizer("adam");
  TrainOnRanks(ranks, "cpu", settings);
  TrainOnGpus(ranks, "own", rich_ + split_ + Optimizer("adam", true));
  TrainOnGpus(ranks, "run", settings + Settings{"train.max_passes=2"});
  TrainOnRanks(ranks, "run", settings);
  for (const char* run : {"own", "run"}) ExpectSameModel(run, "cpu", {"join", "update"}, 1e-4);
}

TEST_P(Gpu, ARunThatIsStoppedInsideAPassResumesBitForBit) {
  // The pass must last longer than it takes to agree on a cut.
  Write(dir_ / "train.csv", ClickLog(GetParam() == "Real" ? 40'000 : 4000, 1));
  for (const size_t ranks : {0, 2}) {
    if (ranks > gpus_) continue;
    const Settings settings =
        rich_ + Optimizer("adam") + (ranks > 0 ? split_ : Settings()) +
        Settings{"train.device=cuda", "train.workers=1", "train.pass_rows=40000",
                 ranks > 0 ? "train.batch_size=16" : "train.batch_size=4"};
    const std::string whole = fmt::format("whole{}", ranks);
    const std::string run = fmt::format("stopped{}", ranks);
    TrainOnGpus(ranks, whole, settings);
    const auto is_cut = [&] {
      const auto checkpoints = Must(ListCheckpoints(Disk(), dir_ / run));
      return !checkpoints.empty() && checkpoints.back().id.is_cut();
    };
    // A signal that comes before the first step leaves no cut.
    for (double seconds = 0.02; !is_cut(); seconds *= 2) {
      std::filesystem::remove_all(dir_ / run);
      const auto process =
          ranks > 0 ? StartMpirun(OnRanks(ranks, run, settings, psctl_))
                    : std::make_unique<Process>(dir_.path(), TrainCommand(run, settings),
                                                Process::Options{.program = psctl_.c_str()});
      ASSERT_TRUE(process->WaitUntil(
          [&] { return Stat(dir_ / run + "/checkpoints/pass-00000000").exists(); }));
      SystemClock().Sleep(seconds);
      kill(ranks > 0 ? FindRank(*process, 1) : process->id(), SIGTERM);
      ASSERT_THAT(process->Wait().err, HasSubstr("stopped"));
    }
    TrainOnGpus(ranks, run, settings);
    EXPECT_TRUE(CheckpointFiles(run) == CheckpointFiles(whole));
  }
}

TEST_P(Gpu, EvaluationAndVersionsHaveTheTrainedNetInFullPrecision) {
  Write(dir_ / "test.csv", ClickLog(200, 2));
  TrainOnGpus(0, "run",
              {"train.precision=bf16", "data.eval=test.csv", "dump.eval=true",
               "train.pass_rows=200", "publish={every_passes=1, gate=false}"});
  const std::vector<double> scores = DumpedScores("run");
  ExpectClose(Predict(Export("run"), "test.csv"), scores, 0, 3e-6);
  ExpectClose(Predict("run/exports", "test.csv"), scores, 0, 3e-6);
}

TEST_P(Gpu, DivergenceIsNoticed) {
  const Outcome outcome = TrainWith(psctl_, "run",
                                    {"train.device=cuda", "train.workers=1",
                                     "phases.update.optimizer={plugin='sgd', learning_rate=1e9}"});
  EXPECT_THAT(outcome.err, HasSubstr("phase \"update\" diverged"));
}

TEST_P(Gpu, TheNetCrossesTheBusInEachStepOnlyForAUsersOptimizer) {
  if (GetParam() == "Real") GTEST_SKIP() << "only the simulator can show this";
  const auto bytes = [&](size_t ranks, bool users_own) {
    const std::string run = fmt::format("{}-{}", ranks, users_own);
    setenv("PSCTL_SIMULATOR_COUNTS", (dir_ / run + ".counts").c_str(), 1);
    TrainOnGpus(ranks, run,
                Optimizer("adam", users_own) +
                    Settings{"phases.join.model.hidden=[200, 200]", "train.batch_size=4"});
    unsetenv("PSCTL_SIMULATOR_COUNTS");
    std::pair<double, double> up_and_down;
    std::istringstream(Read(dir_ / run + ".counts")) >> up_and_down.first >> up_and_down.second;
    return up_and_down;
  };
  for (const size_t ranks : {0, 2}) {
    const double net_in_each_step = 200.0 * 200 * sizeof(float) * 640 / 4 / (ranks > 0 ? 2 : 1);
    using ::testing::Gt;
    using ::testing::Lt;
    EXPECT_THAT(bytes(ranks, true), ::testing::Pair(Gt(net_in_each_step), Gt(net_in_each_step)));
    EXPECT_THAT(bytes(ranks, false),
                ::testing::Pair(Lt(net_in_each_step / 4), Lt(net_in_each_step / 4)));
  }
}

TEST_P(Gpu, AnOldNcclIsRefused) {
  if (GetParam() == "Real") GTEST_SKIP() << "only the simulator can show this";
  EXPECT_THAT(Mpirun(Words{"-x", "PSCTL_SIMULATOR_NCCL_VERSION=22501"} +
                     OnRanks(2, "run", {"train.device=cuda"}, psctl_))
                  .err,
              HasSubstr("need NCCL 2.26 or later, and this machine has 2.25"));
}

INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, ::testing::Values("Real", "Simulated"));

}  // namespace
}  // namespace psctl::test
