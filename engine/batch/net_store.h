#pragma once

#include <vector>

#include "engine/batch/step.h"
#include "engine/table/dense_table.h"

namespace psctl {

// The state of an optimizer that treats each weight by itself, laid out like the weights. A
// DenseTable keeps it by block: each moment of the block's weights in turn, and then the counters.
struct OptimizerState {
  OptimizerState(size_t weights, size_t moment_count, size_t counter_count)
      : weight_count(weights),
        moments(moment_count, std::vector<float>(weights)),
        counters(counter_count) {}

  // All blocks take the same steps, so the counters are read from the last.
  // REQUIRES: the table holds weight_count weights, and its optimizer has this layout.
  void ReadFrom(DenseTable& table);
  void WriteTo(DenseTable* table) const;

  size_t weight_count;
  std::vector<std::vector<float>> moments;  // Each has a number for each weight.
  std::vector<float> counters;              // They depend only on the steps taken.
};

// The stored nets, for a worker that updates a net itself during a phase run. Such a worker takes
// the values from Parameters, and must write the net back before the phase run ends. Arrays have
// the sizes of the worker's share of the net. Not thread-safe.
class NetStore {
 public:
  virtual ~NetStore() = default;

  virtual Status ReadState(size_t phase, OptimizerState* state) = 0;
  virtual Status Write(size_t phase, const DenseValues& values, const OptimizerState& state) = 0;
};

}  // namespace psctl
