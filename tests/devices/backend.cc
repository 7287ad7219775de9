#include "tests/devices/backend.h"

#include <barrier>

#include "engine/model/net_graph.h"
#include "engine/model/objective.h"

namespace psctl::test {
namespace {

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

}  // namespace

void RunStep(Executor& executor, const Job& job, const NetShape& shape, const DenseValues& values,
             Step step, Outcome* outcome) {
  const Phase& phase = job.phases[0];
  const auto add = [outcome](const std::string& name, size_t first, const auto& numbers) {
    for (const double number : numbers) (*outcome)[name][first++] += number;
  };
  const size_t first = step.first_of_all * job.heads.size();
  add("served", first, Must(executor.Forward(step, values)));
  // What an earlier step has left must not count.
  DenseValues gradients = {AlignedFloats(shape.weight_count, 9.0F),
                           std::vector(shape.norm_stats_size, 9.0)};
  const std::span<const float> outputs = Must(executor.Forward(step, values, &gradients));
  add("outputs", first, outputs);
  ASSERT_OK(executor.Backward(Objective(job).Gradients(step.batch, outputs), &step));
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

Outcome OnDevice(const Job& job, const Graph& graph, size_t rows, Device* device) {
  Executor executor(graph, job, 0, device);
  Outcome outcome;
  RunStep(executor, job, graph.shape, RandomValues(job, graph.shape), RandomStep(job, 0, rows),
          &outcome);
  return outcome;
}

void ExpectAlike(const Outcome& actual, const Outcome& expected, double tolerance) {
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

void Backend::SetUp() {
  if (GetParam() == "Host") return;
  auto cuda = FindCuda();
  if (!cuda.ok()) GTEST_SKIP() << cuda.status().message();
  cuda_ = *cuda;
}

std::unique_ptr<Device> Backend::NewDevice(size_t gpu) const {
  return cuda_ != nullptr ? Must(cuda_->new_device(gpu)) : NewHostDevice();
}

void Backend::ExpectAsOnHost(const Job& job, const Graph& graph,
                             const std::vector<size_t>& sizes) const {
  const auto device = NewDevice();
  Executor executor(graph, job, 0, device.get());
  for (const size_t rows : sizes) {
    SCOPED_TRACE(fmt::format("{}, {} rows", job.phases[0].model.type, rows));
    Outcome outcome;
    RunStep(executor, job, graph.shape, RandomValues(job, graph.shape), RandomStep(job, 0, rows),
            &outcome);
    ExpectAlike(outcome, OnHost(job, graph, rows));
  }
}

Outcome Backend::OnRanks(const Job& job, const std::vector<size_t>& rank_rows) const {
  const size_t count = rank_rows.size();
  const NetShape whole = TrainingGraph(job, 0).shape;
  const DenseValues all = RandomValues(job, whole);
  const std::string id = cuda_ != nullptr ? Must(cuda_->new_nccl_id()) : "";
  ThreadRank::Board board(count);
  std::vector<Outcome> outcomes(count);
  OnEachRank(count, [&](size_t rank) {
    const Graph graph = TrainingGraph(job, 0, {rank, count});
    const NetShape& shape = graph.shape;
    DenseValues values = {{}, all.norm_stats};
    for (size_t t = 0; t < shape.tensors.size(); ++t) {
      for (size_t i = 0; i < shape.tensors[t].size(); ++i) {
        values.weights.push_back(
            all.weights[whole.tensors[t].offset + shape.tensors[t].PositionInWhole(i)]);
      }
    }
    Step step = RandomStep(job, Total(std::span(rank_rows).first(rank)), rank_rows[rank]);
    step.rank_rows = rank_rows;
    const auto device = NewDevice(rank);
    const std::unique_ptr<Collective> ranks =
        cuda_ != nullptr ? Must(cuda_->join_nccl({id, rank, rank, count, 60, nullptr}))
                         : std::make_unique<ThreadRank>(board, rank);
    // Without a GPU, every other rank runs as a trainer on the CPU does, and the rest in kernels.
    Executor executor(graph, job, 0, cuda_ != nullptr || rank % 2 == 0 ? device.get() : nullptr,
                      ranks.get());
    RunStep(executor, job, shape, values, step, &outcomes[rank]);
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

INSTANTIATE_TEST_SUITE_P(Devices, Backend, ::testing::Values("Host", "Cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace psctl::test
