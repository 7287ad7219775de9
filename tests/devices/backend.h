// What the tests need to hold a device's kernels to the host's own code.
#pragma once

#include <map>

#include "engine/graph/executor.h"
#include "tests/devices/example.h"
#include "tests/support/expect.h"

namespace psctl::test {

// All that a step gives, by name. Rows' gradients are by key, so that ranks' parts can be added.
using Outcome = std::map<std::string, std::map<uint64_t, double>>;

// Scores the step and trains on it, and adds the results to `outcome`.
void RunStep(Executor& executor, const Job& job, const NetShape& shape, const DenseValues& values,
             Step step, Outcome* outcome);

// One step of random rows and weights: on the device, or on the host if that is null.
Outcome OnDevice(const Job& job, const Graph& graph, size_t rows, Device* device);
inline Outcome OnHost(const Job& job, const Graph& graph, size_t rows) {
  return OnDevice(job, graph, rows, nullptr);
}

// Compares each array's error, as a vector, with its length.
void ExpectAlike(const Outcome& actual, const Outcome& expected, double tolerance = 1e-4);

// The parameter is "Host", for kernels that run on the host, or "Cuda".
class Backend : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::unique_ptr<Device> NewDevice(size_t gpu = 0) const;

  // One executor takes batches of each size in turn.
  void ExpectAsOnHost(const Job& job, const Graph& graph,
                      const std::vector<size_t>& sizes = {1, 131, 32, 300}) const;

  // The sum of what the ranks give, each for its rows and with its slices.
  Outcome OnRanks(const Job& job, const std::vector<size_t>& rank_rows) const;

  const CudaModule* cuda_ = nullptr;
};

}  // namespace psctl::test
