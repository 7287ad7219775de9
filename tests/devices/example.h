// What the device tests and the GPU benchmark share. They read no file and load no plugin.
#pragma once

#include <functional>

#include "engine/device/cuda_module.h"
#include "engine/graph/graph.h"

namespace psctl::test {

// The module that is linked in. Fails if there is none, or it finds no GPU.
Result<const CudaModule*> FindCuda();

// One phase that trains everything: that many slots of one table, and 3 dense features. The
// overrides are as for --set.
Job PlainJob(const std::string& type, size_t slots, size_t dim,
             const std::vector<std::string>& overrides = {});

// The same with all that a net can have: tables of three layouts, weighted ids, means, counts,
// data_norm, dropout, example weights, sampled negatives, and three heads of which one is given.
Job RichJob(const std::string& type, const std::vector<std::string>& overrides = {});

bool HasHiddenLayers(const std::string& type);

// Rows [first, first + count) of an endless random log, with their pulled rows. A slot has up to
// `most_ids` ids, out of `vocabulary`.
struct LogShape {
  size_t most_ids = 3;
  uint64_t vocabulary = 40;
};
Step RandomStep(const Job& job, size_t first, size_t count, LogShape shape = {});

DenseValues RandomValues(const Job& job, const NetShape& shape);

// Runs a function for each rank, each on its own thread.
void OnEachRank(size_t ranks, const std::function<void(size_t rank)>& work);

Status RunBenchmark();

}  // namespace psctl::test
