#pragma once

#include <vector>

#include "engine/batch/net_store.h"
#include "engine/collective/collective.h"
#include "engine/graph/net_shape.h"
#include "engine/table/dense_table.h"

namespace psctl {

// A phase's net, distributed over the ranks. Every rank makes the same calls, with values laid out
// for its share of the net. Not thread-safe.
//
// Normally the net is replicated: gradients are all-reduced, and each rank applies the same update
// to its own copy. A net with split layers is not replicated. The optimizer works on whole blocks,
// which cut across the layers' slices, so each rank owns the blocks that a server of the same index
// would. The slices' gradients are sent to the blocks' owners, and the weights are fetched from
// them.
class PlacedNet {
 public:
  // `whole` is the shape of the phase's net, and `table` is the part that this rank holds. `table`
  // and `ranks` must outlive this.
  PlacedNet(const Job& job, size_t phase, const NetShape& whole, DenseTable& table,
            Collective& ranks);

  Status Fetch(DenseValues* values);

  // Applies the mean gradient over the examples of all ranks. Overwrites `sums`.
  Status Update(DenseValues* sums, size_t examples, const psctl_step& step);

  // As in NetStore, for ranks that update their shares themselves.
  Status ReadState(OptimizerState* state);
  Status Write(const DenseValues& values, const OptimizerState& state);

 private:
  // The ranges of an array that are sent to, or received from, each rank in turn.
  struct Side {
    std::vector<WeightRange> ranges;
    std::vector<size_t> sizes;
  };

  // Maps between the ranks' shares of the layers and the blocks that they own.
  struct Route {
    Side share;
    Side blocks;
  };

  void AddRoutes(const NetShape& whole, const NetShape& share, size_t rank);
  Status Move(const float* from, const Side& out, float* to, const Side& in);

  DenseTable& table_;
  Collective& ranks_;
  bool split_ = false;
  std::vector<WeightRange> unsplit_;  // The ranges of this rank's share that every rank has.
  Route weights_;
  Route gradients_;
  std::vector<size_t> norm_stats_sizes_;

  std::vector<double> totals_;
  std::vector<float> block_sums_;
  std::vector<float> out_;
  std::vector<float> in_;
};

}  // namespace psctl
