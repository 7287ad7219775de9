// One suite for the host device and the GPU: each must give what the CPU's own back end gives.
#include "engine/model/net.h"

#include <barrier>
#include <cstring>
#include <map>

#include "tests/devices/example.h"
#include "tests/support/expect.h"

namespace psctl::test {
namespace {

using Type = ModelSpec::Type;
using Split = ModelSpec::Split;

constexpr std::array kTypes = {Type::kLr,       Type::kFm,     Type::kDnn,
                               Type::kWideDeep, Type::kDeepFm, Type::kDcnV2};

// All that a step gives, by name. Rows' gradients are by key, so that ranks' parts can be added.
using Outcome = std::map<std::string, std::map<uint64_t, double>>;

void RunStep(Net& net, const Job& job, const NetShape& shape, const DenseValues& values, Step step,
             Outcome* outcome) {
  const Phase& phase = job.phases[0];
  const auto add = [outcome](const std::string& name, size_t first, const auto& numbers) {
    for (const double number : numbers) (*outcome)[name][first++] += number;
  };
  const size_t first = step.first_of_all * job.heads.size();
  add("served", first, Must(net.Forward(step, values)));
  // What an earlier step has left must not count.
  DenseValues gradients = {AlignedFloats(shape.weight_count, 9.0F),
                           std::vector(shape.norm_stats_size, 9.0)};
  add("outputs", first, Must(net.Forward(step, values, &gradients)));
  ASSERT_OK(net.Backward(values, &step, &gradients));
  add("norm_stats", 0, gradients.norm_stats);
  for (const Tensor& tensor : shape.tensors) {
    for (size_t i = 0; phase.trains_dense && i < tensor.size(); ++i) {
      (*outcome)[tensor.name][tensor.PositionInWhole(i)] += gradients.weights[tensor.offset + i];
    }
  }
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableStep& table = step.tables[index];
    const size_t width = job.tables[index].weight_width();
    for (size_t i = 0; phase.pushes[index] != Phase::Push::kNone && i < table.keys().size(); ++i) {
      add(fmt::format("table {}", index), table.keys()[i] * width,
          std::span(table.gradients).subspan(i * width, width));
    }
  }
}

Outcome OnCpu(const Job& job, size_t rows) {
  const NetShape shape = Must(NetShape::Of(job, 0));
  Outcome outcome;
  RunStep(*NewCpuNet(job, 0, shape), job, shape, RandomValues(job, shape), RandomStep(job, 0, rows),
          &outcome);
  return outcome;
}

// Each array's error, as a vector, against its length.
void ExpectAlike(const Outcome& actual, const Outcome& expected, double tolerance = 1e-4) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, numbers] : expected) {
    ASSERT_EQ(actual.at(name).size(), numbers.size()) << name;
    double error = 0;
    double length = 0;
    for (const auto& [place, number] : numbers) {
      error += std::pow(actual.at(name).at(place) - number, 2);
      length += number * number;
    }
    EXPECT_LE(std::sqrt(error), tolerance * std::sqrt(length) + 1e-6) << name;
  }
}

// Ranks that are threads, and copy from each other's arrays.
class ThreadRank final : public Collective {
 public:
  struct Board {
    explicit Board(size_t ranks) : barrier(static_cast<ptrdiff_t>(ranks)), posted(ranks) {}

    std::barrier<> barrier;
    std::vector<const Operation*> posted;
  };

  ThreadRank(Board& board, size_t rank) : board_(board), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t size() const override { return board_.posted.size(); }

  Status Run(const Operation& own) override {
    board_.posted[rank_] = &own;
    board_.barrier.arrive_and_wait();
    const bool sums = own.kind == Operation::Kind::kReduceScatter;
    auto* in = static_cast<float*>(own.in);
    std::fill_n(in, Total(own.in_sizes) / sizeof(float), 0.0F);
    for (const Operation* other : board_.posted) {
      const size_t part = own.kind == Operation::Kind::kAllGather ? 0 : rank_;
      const float* out = static_cast<const float*>(other->out) +
                         Total(other->out_sizes.first(part)) / sizeof(float);
      const size_t count = other->out_sizes[part] / sizeof(float);
      for (size_t i = 0; i < count; ++i) in[i] += out[i];
      if (!sums) in += count;
    }
    board_.barrier.arrive_and_wait();
    return {};
  }

 private:
  Board& board_;
  const size_t rank_;
};

class Backend : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Host") return;
    auto cuda = FindCuda();
    if (!cuda.ok()) GTEST_SKIP() << cuda.status().message();
    cuda_ = *cuda;
  }

  std::unique_ptr<Device> NewDevice(Precision precision = Precision::kFp32, size_t gpu = 0) const {
    return cuda_ != nullptr ? Must(cuda_->new_device(gpu, precision)) : NewHostDevice();
  }

  // One net takes batches of each size in turn.
  void ExpectAsOnCpu(const Job& job, const std::vector<size_t>& sizes = {1, 131, 32, 300}) const {
    const NetShape shape = Must(NetShape::Of(job, 0));
    const auto device = NewDevice();
    const auto net = NewDeviceNet(job, 0, shape, *device);
    for (const size_t rows : sizes) {
      SCOPED_TRACE(fmt::format("{}, {} rows", static_cast<int>(job.phases[0].model.type), rows));
      Outcome outcome;
      RunStep(*net, job, shape, RandomValues(job, shape), RandomStep(job, 0, rows), &outcome);
      ExpectAlike(outcome, OnCpu(job, rows));
    }
  }

  // The sum of what the ranks give, each for its rows and with its slices.
  Outcome OnRanks(const Job& job, const std::vector<size_t>& rank_rows) const;

  const CudaModule* cuda_ = nullptr;
};

Outcome Backend::OnRanks(const Job& job, const std::vector<size_t>& rank_rows) const {
  const size_t count = rank_rows.size();
  const NetShape whole = Must(NetShape::Of(job, 0));
  const DenseValues all = RandomValues(job, whole);
  const std::string id = cuda_ != nullptr ? Must(cuda_->new_nccl_id()) : "";
  ThreadRank::Board board(count);
  std::vector<Outcome> outcomes(count);
  OnEachRank(count, [&](size_t rank) {
    const NetShape shape = NetShape::ShareOf(job, 0, {rank, count});
    DenseValues values = {{}, all.norm_stats};
    for (size_t t = 0; t < shape.tensors.size(); ++t) {
      for (size_t i = 0; i < shape.tensors[t].size(); ++i) {
        values.weights.push_back(
            all.weights[whole.tensors[t].offset + shape.tensors[t].PositionInWhole(i)]);
      }
    }
    Step step = RandomStep(job, Total(std::span(rank_rows).first(rank)), rank_rows[rank]);
    step.rank_rows = rank_rows;
    const auto device = NewDevice(Precision::kFp32, rank);
    const std::unique_ptr<Collective> ranks =
        cuda_ != nullptr ? Must(cuda_->join_nccl({id, rank, rank, count, 60, nullptr}))
                         : std::make_unique<ThreadRank>(board, rank);
    RunStep(*NewDeviceNet(job, 0, shape, *device, ranks.get()), job, shape, values, step,
            &outcomes[rank]);
    board.barrier.arrive_and_wait();
  });
  Outcome sum;
  for (const Outcome& outcome : outcomes) {
    for (const auto& [name, numbers] : outcome) {
      for (const auto& [place, number] : numbers) sum[name][place] += number;
    }
  }
  return sum;
}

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
  device->Launch({3, bias.size()},
                 kernel::AddBias{y.Upload(values), bias.size(), b.Upload(bias), false});
  device->Download(y.data(), values.size() * sizeof(float), values.data());
  ASSERT_OK(device->Wait());
  EXPECT_TRUE(values == std::vector<float>(values.size(), 3));
}

TEST_P(Backend, EachTypeAgreesWithTheCpu) {
  for (const Type type : kTypes) ExpectAsOnCpu(PlainJob(type, 4, 8));
}

TEST_P(Backend, EachTypeAgreesWithEveryFeature) {
  for (const Type type : kTypes) ExpectAsOnCpu(RichJob(type));
}

TEST_P(Backend, AgreesOnRandomJobs) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto toss = [&random] { return random.Below(2) == 0; };
    Job job = RichJob(kTypes[seed % kTypes.size()]);
    Phase& phase = job.phases[0];
    phase.counts = toss();
    phase.data_norm = toss();
    phase.trains_dense = toss();
    for (Phase::Push& push : phase.pushes) push = toss() ? push : Phase::Push::kNone;
    if (phase.model.IsDeep()) phase.model.hidden.resize(random.Below(4), 1 + random.Below(9));
    job.dense.resize(random.Below(3));
    job.slots.resize(random.Below(job.slots.size()) + (job.dense.empty() ? 1 : 0));
    job.heads.resize(1 + random.Below(3));
    ExpectAsOnCpu(job, {1 + random.Below(70), 1 + random.Below(70)});
  }
}

TEST_P(Backend, GivesTheSameBitsEachTime) {
  const Job job = RichJob(Type::kDeepFm);
  const NetShape shape = Must(NetShape::Of(job, 0));
  std::array<Outcome, 2> outcomes;
  for (Outcome& outcome : outcomes) {
    const auto device = NewDevice(Precision::kTf32);
    RunStep(*NewDeviceNet(job, 0, shape, *device), job, shape, RandomValues(job, shape),
            RandomStep(job, 0, 2000), &outcome);
  }
  EXPECT_TRUE(outcomes[0] == outcomes[1]);
}

TEST_P(Backend, SplitLayersGiveWhatWholeOnesGive) {
  const size_t most = cuda_ != nullptr ? Must(cuda_->list_gpus()).size() : 4;
  if (most < 2) GTEST_SKIP() << "this needs two GPUs";
  for (const std::vector<size_t>& rank_rows :
       std::vector<std::vector<size_t>>{{20, 20}, {0, 9}, {33, 1, 0}, {5, 0, 40, 7}}) {
    for (int splits = 1; splits < 9 && rank_rows.size() <= most; ++splits) {
      SCOPED_TRACE(fmt::format("{} ranks, splits {}", rank_rows.size(), splits));
      Job job = RichJob(splits % 2 == 0 ? Type::kDeepFm : Type::kDcnV2);
      Phase& phase = job.phases[0];
      phase.model.hidden = {3, 10};  // Some ranks have no slice of the first.
      phase.model.splits = {static_cast<Split>(splits % 3), static_cast<Split>(splits / 3)};
      if (splits == 4) std::fill(phase.pushes.begin(), phase.pushes.end(), Phase::Push::kNone);
      phase.trains_dense = splits != 7;
      ExpectAlike(OnRanks(job, rank_rows), OnCpu(job, Total(rank_rows)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Backend, ::testing::Values("Host", "Cuda"),
                         [](const auto& test) { return test.param; });

using GpuBackend = Backend;

// The format has 11 significant bits, or 8. A few ReLUs switch, which moves gradients further.
TEST_P(GpuBackend, LowerPrecisionsStayClose) {
  const Job job = PlainJob(Type::kDnn, 8, 7);
  const NetShape shape = Must(NetShape::Of(job, 0));
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::kTf32, 0.03), std::pair(Precision::kBf16, 0.1)}) {
    const auto device = NewDevice(precision);
    Outcome outcome;
    RunStep(*NewDeviceNet(job, 0, shape, *device), job, shape, RandomValues(job, shape),
            RandomStep(job, 0, 2048), &outcome);
    const Outcome expected = OnCpu(job, 2048);
    ExpectAlike(outcome, expected, tolerance);
    ExpectAlike({*outcome.find("outputs")}, {*expected.find("outputs")}, tolerance / 10);
  }
}

TEST_P(GpuBackend, AFullGpuIsAnErrorThatSticks) {
  const auto device = NewDevice();
  DeviceArray<float> array(*device);
  device->Launch({1, 9},
                 kernel::MultiplyAdd{nullptr, nullptr, nullptr, array.Room(size_t{1} << 48)});
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_EQ(device->Wait().message(),
              "GPU 0: CUDA cannot allocate 1125899906842624 bytes: out of memory");
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, GpuBackend, ::testing::Values("Cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace psctl::test
