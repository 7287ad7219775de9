#pragma once

#include <string>
#include <vector>

#include "engine/job/job.h"
#include "engine/model/step.h"

namespace psctl {

// A named, row-major part of a net's weights.
struct Tensor {
  std::string name;
  size_t offset = 0;
  size_t rows = 0;
  size_t columns = 0;

  size_t size() const { return rows * columns; }
};

// y = x * weights + bias
struct LinearShape {
  Tensor weights;  // [inputs][outputs]
  Tensor bias;     // [1][outputs]

  size_t inputs() const { return weights.rows; }
  size_t outputs() const { return weights.columns; }
};

// Where everything lies in a net's input and in its weights, on any back end. Checkpoints and
// models depend on it.
//
// An input row is each slot's pooled values (its counts if the phase sees them, the scalar weight,
// the vector), then the dense features.
struct NetShape {
  static constexpr size_t kMaxWeights = size_t{1} << 31;

  // Refuses a net past the limit, without allocating for it.
  static Result<NetShape> Of(const Job& job, size_t phase);
  static Result<std::vector<NetShape>> OfAll(const Job& job);

  std::vector<Tensor> Tensors() const;

  // Zeros of the right sizes.
  DenseValues Zeros() const;

  // Where training starts. It depends on the seed and the phase's name alone.
  DenseValues InitialValues(uint64_t seed, const std::string& phase_name) const;

  // The bytes that a worker needs for this net, with batches of that size.
  double WorkerBytes(size_t batch_size) const;

  std::vector<size_t> slot_offsets;
  size_t dense_offset = 0;
  size_t input_width = 0;
  size_t summary_size = 0;
  std::vector<LinearShape>
      layers;  // ReLU follows all but the last, which has a logit for each head.
  size_t weight_count = 0;
};

}  // namespace psctl
