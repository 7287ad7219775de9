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
  // The role decides the initial values, and whether L2 applies.
  enum class Role {
    kWeights,
    kLinearWeights,
    kResidualWeights,  // They end a branch that is added to its input, and start at zero.
    kBias,
    kHiddenBias,
    kOutputBias,
    kScale,      // A head's factor for the linear and pair terms.
    kGain,       // A norm's factor for each column.
    kLeak,       // A slope of the op `leak`.
    kPositions,  // A vector for each place in a sequence.
  };

  // How a layer's weights, [inputs][outputs], are divided among ranks.
  enum class Split { kNone, kRows, kColumns };

  bool IsPenalized() const {
    return role == Role::kWeights || role == Role::kLinearWeights || role == Role::kResidualWeights;
  }

  size_t held_rows() const { return split == Split::kRows ? held : rows; }
  size_t held_columns() const { return split == Split::kColumns ? held : columns; }
  size_t size() const { return held_rows() * held_columns(); }

  // Where the value at a position of the slice lies in the whole tensor.
  size_t PositionInWhole(size_t position) const {
    if (split != Split::kColumns) return first_held * columns + position;
    return position / held * columns + first_held + position % held;
  }

  std::string name;
  Role role = Role::kWeights;
  size_t offset = 0;
  size_t rows = 0;
  size_t columns = 0;

  // In a rank's share of a net, a tensor may be a slice: `held` of its rows or columns.
  Split split = Split::kNone;
  size_t first_held = 0;
  size_t held = 0;
};

// Where a norm's running statistics lie in DenseValues::norm_stats. norm_stats.h has their layout.
struct NormBuffer {
  // How the steps' increments are merged. data_norm remembers almost all rows. A batch norm's input
  // changes as the layers before it learn, so it remembers only the last few steps.
  enum class Memory { kLong, kShort };

  size_t size() const { return 3 * width; }

  template <typename Values>
  auto In(Values& norm_stats) const {
    return std::span(norm_stats).subspan(offset, size());
  }

  std::string name;
  size_t offset = 0;
  size_t width = 0;
  Memory memory = Memory::kLong;
};

struct WeightRange {
  size_t first;
  size_t count;
};

// The list of a net's tensors and statistics. It is all that servers and checkpoints know of a net.
struct NetShape {
  static constexpr size_t kMaxWeights = size_t{1} << 31;

  bool HasSplitLayers() const;

  // The longest runs of weights that every rank has.
  std::vector<WeightRange> UnsplitRanges() const;

  // For each of the statistics, what it is multiplied by before a step's increment is added.
  std::vector<double> NormDecays() const;

  // Zeros of the right sizes.
  DenseValues Zeros() const;

  // Where training starts. A tensor's values depend only on the seed, the phase's name and its own.
  DenseValues InitialValues(const Job& job, size_t phase) const;

  std::vector<Tensor> tensors;  // In the order of their offsets. None is empty in a whole net.
  size_t weight_count = 0;
  std::vector<NormBuffer> norms;
  size_t norm_stats_size = 0;
  std::vector<size_t> head_biases;  // The offset of each head's output bias.
};

}  // namespace psctl
