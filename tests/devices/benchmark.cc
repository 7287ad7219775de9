// Times the forward and backward pass of the benchmark job's net on GPU 0, with the copies of its
// batch. Parsing, the tables and the optimizers are not in it.
#include <algorithm>
#include <iostream>

#include "engine/base/clock.h"
#include "engine/graph/executor.h"
#include "engine/model/net_graph.h"
#include "engine/model/objective.h"
#include "tests/devices/example.h"

namespace psctl::test {
namespace {

// The median of as many as fit in a second, after one that allocates.
Result<double> TimeStep(const Job& job, size_t rows, Device& device) {
  const Graph graph = TrainingGraph(job, 0);
  const NetShape& shape = graph.shape;
  Executor executor(graph, job, 0, &device);
  Objective objective(job);
  executor.device_values().Upload(RandomValues(job, shape));
  Step step = RandomStep(job, 0, rows, {1, 1'000'000});
  const SystemClock clock;
  std::vector<double> seconds;
  for (const double end = clock.Now() + 1; seconds.size() < 2 || clock.Now() < end;) {
    const double started = clock.Now();
    PSCTL_ASSIGN(const auto outputs, executor.ForwardResident(step, true));
    PSCTL_TRY(executor.Backward(objective.Gradients(step.batch, outputs), &step));
    seconds.push_back(clock.Now() - started);
  }
  std::sort(seconds.begin() + 1, seconds.end());
  return seconds[(seconds.size() + 1) / 2];
}

}  // namespace

Status RunBenchmark() {
  PSCTL_ASSIGN(const CudaModule* cuda, FindCuda());
  PSCTL_ASSIGN(const std::vector<std::string> gpus, cuda->list_gpus());
  std::cout << gpus[0] << "\n";
  Job job =
      PlainJob("dnn", 26, 9, {"features.1.width=13", "phases.0.model.hidden=[400, 400, 400]"});
  for (const size_t rows : {1000, 16000}) {
    for (const auto& [name, precision] :
         {std::pair("fp32", Precision::kFp32), std::pair("tf32", Precision::kTf32),
          std::pair("bf16", Precision::kBf16)}) {
      job.train.precision = precision;
      PSCTL_ASSIGN(const auto device, cuda->new_device(0));
      PSCTL_ASSIGN(const double seconds, TimeStep(job, rows, *device));
      std::cout << fmt::format("{:5} rows, {}: {:.3f} ms a step, {:.0f} rows a second\n", rows,
                               name, 1000 * seconds, static_cast<double>(rows) / seconds)
                << std::flush;
    }
  }
  return {};
}

}  // namespace psctl::test
