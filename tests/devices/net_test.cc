// One suite for kernels on the host and on a GPU: each must give what the host's own code gives.
#include "engine/model/net_graph.h"
#include "tests/devices/backend.h"

namespace psctl::test {
namespace {

std::vector<std::string> Types() { return BlockNames(Block::Kind::kModelType); }

TEST_P(Backend, MultipliesInEachLayoutAndOfNothing) {
  const auto device = NewDevice();
  DeviceArray<float> a(*device);
  DeviceArray<float> b(*device);
  DeviceArray<float> c(*device);
  const auto multiply = [&](size_t k, bool a_transposed, bool b_transposed) {
    using Floats = std::vector<float>;
    a.Upload(a_transposed ? Floats{1, 4, 2, 5, 3, 6} : Floats{1, 2, 3, 4, 5, 6});
    b.Upload(b_transposed ? Floats{1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 10, 100}
                          : Floats{1, 0, 0, 1, 0, 1, 0, 10, 0, 0, 1, 100});
    device->Multiply({2, 4, k, {a.data(), a_transposed}, {b.data(), b_transposed}, c.Room(8)});
    Floats product(8);
    device->Download(c.data(), 8 * sizeof(float), product.data());
    EXPECT_TRUE(IsOk(device->Wait()));
    return product;
  };
  for (const int layout : {0, 1, 2, 3}) {
    ExpectClose(multiply(3, layout / 2 != 0, layout % 2 != 0), {1, 2, 3, 321, 4, 5, 6, 654});
  }
  ExpectClose(multiply(0, false, false), std::vector<double>(8));
}

TEST_P(Backend, RunsEachCellOfAGridLargerThanALaunch) {
  const auto device = NewDevice();
  std::vector<float> values(size_t{3} * 6'000'011, 1);
  const std::vector<float> bias(values.size() / 3, 2);
  DeviceArray<float> y(*device);
  DeviceArray<float> b(*device);
  device->Launch({3, bias.size()}, kernel::AddBias{y.Upload(values), bias.size(), b.Upload(bias)});
  device->Download(y.data(), values.size() * sizeof(float), values.data());
  ASSERT_OK(device->Wait());
  EXPECT_TRUE(values == std::vector<float>(values.size(), 3));
}

TEST_P(Backend, EachTypeAgreesWithTheHost) {
  for (const std::string& type : Types()) {
    const Job job = PlainJob(type, 4, 8);
    ExpectAsOnHost(job, TrainingGraph(job, 0));
  }
}

TEST_P(Backend, EachTypeAgreesWithEveryFeature) {
  for (const std::string& type : Types()) {
    const Job job = RichJob(type);
    ExpectAsOnHost(job, TrainingGraph(job, 0));
  }
}

// The host fuses these layers, and the kernels do not.
TEST_P(Backend, FusedLayersAgreeWithTheirOps) {
  for (const std::string setting :
       {"activation=silu", "activation=tanh", "cross_layers=1", "cross_layers=3"}) {
    SCOPED_TRACE(setting);
    const Job job = RichJob(
        "dcn_v2", {"phases.0.model={type='dcn_v2', dropout=0.3}", "phases.0.model." + setting});
    ExpectAsOnHost(job, TrainingGraph(job, 0));
  }
}

TEST_P(Backend, AgreesOnRandomJobs) {
  for (uint64_t seed = 0; seed < 112; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto toss = [&random] { return random.Below(2) == 0; };
    const std::string type = Types()[seed % Types().size()];
    std::vector<std::string> overrides;
    if (HasHiddenLayers(type)) {
      const size_t fewest = type == "mmoe" || type == "ple" ? 1 : 0;
      const std::vector<size_t> hidden(std::max(fewest, random.Below(4)), 1 + random.Below(9));
      overrides = {"phases.0.model.hidden=" + ::testing::PrintToString(hidden),
                   fmt::format("phases.0.model.dropout={}", hidden.empty() ? 0 : 0.3)};
      std::ranges::replace(overrides[0], '{', '[');
      std::ranges::replace(overrides[0], '}', ']');
    }
    const std::string dense = "{columns='x', kind='dense', transform='none', width=2}";
    const std::string sparse = "{columns='s{1..3}', kind='sparse'}";
    if (toss()) {
      const bool only_dense = (type == "lr" || type == "dnn") && toss();
      overrides.push_back(fmt::format("features=[{}]", only_dense ? dense : sparse));
      overrides.emplace_back(only_dense ? "tables={}" : "tables={a.dim=3}");
    }
    if (toss()) overrides.emplace_back("heads=[{label='click'}]");
    Job job = RichJob(type, overrides);
    Phase& phase = job.phases[0];
    phase.counts = toss();
    phase.data_norm = toss();
    phase.trains_dense = toss();
    for (Phase::Push& push : phase.pushes) push = toss() ? push : Phase::Push::kNone;
    ExpectAsOnHost(job, TrainingGraph(job, 0), {1 + random.Below(70), 1 + random.Below(70)});
  }
}

TEST_P(Backend, AgreesOnABatchWithoutAnyItems) {
  const Job job = RichJob("bst");
  const Graph graph = TrainingGraph(job, 0);
  const auto run = [&](Device* device) {
    Executor executor(graph, job, 0, device);
    Outcome outcome;
    for (const size_t most_ids : {0, 3, 0}) {
      RunStep(executor, job, graph.shape, RandomValues(job, graph.shape),
              RandomStep(job, 0, 5, {most_ids}), &outcome);
    }
    return outcome;
  };
  ExpectAlike(run(NewDevice().get()), run(nullptr));
}

TEST_P(Backend, GivesTheSameBitsEachTime) {
  Job job = RichJob("deepfm");
  job.train.precision = Precision::kTf32;
  const auto run = [&] { return OnDevice(job, TrainingGraph(job, 0), 2000, NewDevice().get()); };
  EXPECT_TRUE(run() == run());
}

TEST_P(Backend, SplitLayersGiveWhatWholeOnesGive) {
  const size_t most = cuda_ != nullptr ? Must(cuda_->list_gpus()).size() : 4;
  if (most < 2) GTEST_SKIP() << "this needs two GPUs";
  for (const std::vector<size_t>& rank_rows :
       std::vector<std::vector<size_t>>{{20, 20}, {0, 9}, {33, 1, 0}, {5, 0, 40, 7}}) {
    for (int splits = 1; splits < 9 && rank_rows.size() <= most; ++splits) {
      SCOPED_TRACE(fmt::format("{} ranks, splits {}", rank_rows.size(), splits));
      constexpr std::array kSplits = {"none", "rows", "columns"};
      // Some ranks have no slice of the first layer.
      Job job = RichJob(splits % 2 == 0 ? "deepfm" : "dcn_v2",
                        {"train.mode=collective", "phases.0.model.hidden=[3, 10]",
                         fmt::format("phases.0.model.split=['{}', '{}']", kSplits.at(splits % 3),
                                     kSplits.at(splits / 3))});
      Phase& phase = job.phases[0];
      if (splits == 4) std::fill(phase.pushes.begin(), phase.pushes.end(), Phase::Push::kNone);
      phase.trains_dense = splits != 7;
      ExpectAlike(OnRanks(job, rank_rows), OnHost(job, TrainingGraph(job, 0), Total(rank_rows)));
    }
  }
}

using GpuBackend = Backend;

// The format has 11 significant bits, or 8. A few ReLUs switch, which moves gradients further.
TEST_P(GpuBackend, LowerPrecisionsStayCloseAndLeaveScoringAlone) {
  Job job = PlainJob("dnn", 8, 7);
  const Graph graph = TrainingGraph(job, 0);
  const Outcome expected = OnHost(job, graph, 2048);
  const Outcome exact = OnDevice(job, graph, 2048, NewDevice().get());
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::kTf32, 0.03), std::pair(Precision::kBf16, 0.1)}) {
    job.train.precision = precision;
    const Outcome outcome = OnDevice(job, graph, 2048, NewDevice().get());
    ExpectAlike(outcome, expected, tolerance);
    ExpectAlike({*outcome.find("outputs")}, {*expected.find("outputs")}, tolerance / 10);
    EXPECT_TRUE(outcome.at("served") == exact.at("served"));
  }
}

TEST_P(GpuBackend, SplitLayersScoreInFullPrecision) {
  if (Must(cuda_->list_gpus()).size() < 2) GTEST_SKIP() << "this needs two GPUs";
  Job job = RichJob("dnn", {"train.mode=collective", "phases.0.model.split=['columns', 'rows']"});
  const Outcome exact = OnRanks(job, {20, 20});
  job.train.precision = Precision::kBf16;
  EXPECT_TRUE(OnRanks(job, {20, 20}).at("served") == exact.at("served"));
}

TEST_P(GpuBackend, AFullGpuIsAnErrorThatSticks) {
  const auto device = NewDevice();
  DeviceArray<float> array(*device);
  device->Launch({1, 9}, kernel::Zero{array.Room(size_t{1} << 48)});
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_EQ(device->Wait().message(),
              "GPU 0: CUDA cannot allocate 1125899906842624 bytes: out of memory");
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, GpuBackend, ::testing::Values("Cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace psctl::test
