#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/batch/step.h"
#include "engine/job/job.h"
#include "engine/table/sharding.h"

namespace psctl {

// A named, row-major part of a net's weights.
struct Tensor {
  // It decides the initial value, and L2 applies to the first two.
  enum class Role { kWeights, kLinearWeights, kBias, kHiddenBias, kScale };

  std::string name;
  Role role = Role::kWeights;
  size_t offset = 0;
  size_t rows = 0;
  size_t columns = 0;

  // In a rank's share of a net, a tensor may be a slice: `held` of its rows or columns.
  ModelSpec::Split split = ModelSpec::Split::kNone;
  size_t first_held = 0;
  size_t held = 0;

  size_t held_rows() const { return split == ModelSpec::Split::kRows ? held : rows; }
  size_t held_columns() const { return split == ModelSpec::Split::kColumns ? held : columns; }
  size_t size() const { return held_rows() * held_columns(); }

  // Where the value at a position of the slice lies in the whole tensor.
  size_t PositionInWhole(size_t position) const {
    if (split != ModelSpec::Split::kColumns) return first_held * columns + position;
    return position / held * columns + first_held + position % held;
  }
};

// y = x * weights + bias. Either may be empty.
struct LinearShape {
  Tensor weights;                          // [inputs][outputs]
  Tensor bias;                             // [1][outputs]
  Precision precision = Precision::kFp32;  // Of its products in training.

  size_t inputs() const { return weights.rows; }
  size_t outputs() const { return weights.columns; }
};

// y = x0 * up(down(x)) + x, element by element.
struct CrossShape {
  std::optional<LinearShape> down;  // With a rank.
  LinearShape up;
};

struct HeadShape {
  std::vector<LinearShape> hidden;
  LinearShape output;           // In lr and fm it has no inputs, and is a bias.
  std::optional<Tensor> scale;  // Of the linear and pair terms, for each head after the first.
};

// Where everything lies in a net's input and in its weights, on any back end. Checkpoints and
// models depend on it. man/psctl-models.7.md has the formulas.
//
// An input row is each slot's pooled values (its counts if the phase sees them, the scalar weight,
// the vector), then the dense features.
struct NetShape {
  static constexpr size_t kMaxWeights = size_t{1} << 31;

  // Refuses a net past the limit, without allocating for it.
  static Result<NetShape> Of(const Job& job, size_t phase);
  static Result<std::vector<NetShape>> OfAll(const Job& job);

  // The same tensors, with a rank's slices of the split layers. REQUIRES: Of accepts the net.
  static NetShape ShareOf(const Job& job, size_t phase, Partition rank);
  bool HasSplitLayers() const;

  // Zeros of the right sizes.
  DenseValues Zeros() const;

  // Where training starts. It depends on the seed and the phase's name alone.
  DenseValues InitialValues(const Job& job, size_t phase) const;

  // The bytes that a worker needs for this net, with batches of that size.
  double WorkerBytes(size_t batch_size) const;

  std::vector<size_t> slot_offsets;
  std::vector<size_t> scalar_columns;  // For each slot. Its vector follows.
  size_t dense_offset = 0;
  size_t input_width = 0;
  size_t norm_stats_size = 0;

  // The linear term weighs the inputs that are not embeddings: counts and dense features.
  std::vector<size_t> side_columns;
  Tensor side_weights;

  std::vector<CrossShape> cross;
  std::vector<LinearShape> hidden;
  std::vector<HeadShape> heads;

  std::vector<Tensor> tensors;  // All that are not empty, in order.
  size_t weight_count = 0;
};

}  // namespace psctl
