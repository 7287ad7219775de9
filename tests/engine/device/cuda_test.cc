// train.device = "cuda" through the binary: on a GPU if there is one, and on the simulator in
// tests/devices.
#include <filesystem>

#include "engine/base/text.h"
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
                 sgd_ + Settings{"train.device=cuda", "tables.ids.placement=" + placement,
                                 "phases.join.model.split=['columns', 'rows']"},
                 psctl_);
    ExpectSameModel(placement, "cpu", {"join", "update"});
  }
  const Outcome crowded = Mpirun(OnRanks(gpus_ + 1, "crowded", {"train.device=cuda"}, psctl_));
  EXPECT_THAT(crowded.err, HasSubstr("each rank needs a GPU of its own"));
}

TEST_P(Gpu, RanksThatEncryptDoWithoutNccl) {
  if (gpus_ < 2) GTEST_SKIP() << "this needs two GPUs";
  const auto train = [&](const std::string& run, const Settings& settings) {
    return Mpirun(Words{"-x", "PSCTL_ENCRYPTION=always"} +
                  OnRanks(2, run, sgd_ + Settings{"train.device=cuda"} + settings, psctl_));
  };
  Train("cpu", sgd_);
  ASSERT_EQ(train("run", {}).status, 0);
  ExpectSameModel("run", "cpu", {"join", "update"});
  EXPECT_THAT(train("split", {"phases.join.model.split=['columns', 'rows']"}).err,
              HasSubstr("NCCL, which cannot encrypt"));
}

INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, ::testing::Values("Real", "Simulated"));

}  // namespace
}  // namespace psctl::test
