#pragma once

#include <vector>

#include "engine/collective/collective.h"
#include "engine/graph/net_shape.h"
#include "engine/table/dense_table.h"

namespace psctl {

// A phase's net across the ranks. Every rank makes the same calls, with values that are laid out
// for its share of the net. For one thread at a time.
//
// Gradients are all-reduced, and each rank takes the same step on its own copy of the net. A net
// with split layers is not copied. An optimizer works on whole blocks, which cut across the layers'
// slices, so each rank then keeps the blocks that a server would. The slices' gradients go to their
// blocks' keepers, and the weights come back from those.
class PlacedNet {
 public:
  // `whole` is the phase's shape, and `table` what this rank holds of it. `table` and `ranks` must
  // outlive this.
  PlacedNet(const Job& job, size_t phase, const NetShape& whole, DenseTable& table,
            Collective& ranks);

  Status Fetch(DenseValues* values);

  // Takes one step along the mean over all ranks' examples. Overwrites `sums`.
  Status Update(DenseValues* sums, size_t examples, const psctl_step& step);

 private:
  struct Stretch {
    size_t first;
    size_t count;
  };

  // The stretches of an array that go to, or come from, each rank in turn.
  struct Side {
    std::vector<Stretch> stretches;
    std::vector<size_t> sizes;
  };

  // Between the ranks' shares and their blocks.
  struct Route {
    Side share;
    Side blocks;
  };

  void AddRoutes(const NetShape& whole, const NetShape& share, size_t rank);
  Status Move(const float* from, const Side& out, float* to, const Side& in);

  DenseTable& table_;
  Collective& ranks_;
  bool split_ = false;
  std::vector<Stretch> unsplit_;  // Of this rank's share.
  Route weights_;
  Route gradients_;
  std::vector<size_t> norm_stats_sizes_;

  std::vector<double> totals_;
  std::vector<float> block_sums_;
  std::vector<float> out_;
  std::vector<float> in_;
};

}  // namespace psctl
