#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/plugin/optimizer.h"
#include "engine/table/sharding.h"

namespace psctl {

// One server's share of a net's weights, with their optimizer state. One server also holds the
// statistics of the net's norms. Weight positions count from the start of the whole net. Not
// thread-safe.
class DenseTable {
 public:
  // All values start as zeros, except for state that the optimizer initializes.
  // `norm_decays` is from NetShape::NormDecays.
  DenseTable(std::shared_ptr<const Optimizer> optimizer, size_t weight_count,
             std::vector<double> norm_decays, Partition partition);

  size_t total() const { return total_; }  // The number of weights in the whole net.
  size_t begin() const { return begin_; }
  size_t end() const { return begin_ + weights_.size(); }

  // Whether [first, first + count) is made of whole blocks of this share.
  bool HoldsBlocks(size_t first, size_t count) const;

  std::span<float> weights() { return weights_; }

  // REQUIRES: the range is within this share.
  std::span<float> Weights(size_t first, size_t count) {
    return std::span(weights_).subspan(first - begin_, count);
  }

  // The weights, or the optimizer state, of the block that starts at `first`.
  // REQUIRES: the block is in this share.
  std::span<float> BlockWeights(size_t first);
  std::span<float> BlockState(size_t first);

  // The optimizer's state for all blocks of this share, in order.
  std::span<float> states() { return states_; }

  // The norms' statistics. Empty unless this server owns them.
  std::span<double> norm_stats() { return norm_stats_; }

  // Takes one step along the mean gradient. `sums` add up the gradients of `examples` examples.
  // REQUIRES: HoldsBlocks(first, sums.size()), and examples > 0
  Status Update(size_t first, std::span<const float> sums, size_t examples, const psctl_step& step);

  // Decays the statistics, and adds a step's increments to them.
  // REQUIRES: the range is within norm_stats().
  void UpdateNormStats(size_t first, std::span<const double> increments);

 private:
  const std::shared_ptr<const Optimizer> optimizer_;
  const size_t total_;
  const size_t begin_;
  const size_t block_state_;  // The number of state floats for a full block.
  std::vector<float> weights_;
  std::vector<float> states_;
  const std::vector<double> norm_decays_;
  std::vector<double> norm_stats_;
};

}  // namespace psctl
