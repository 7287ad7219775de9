#pragma once

#include <vector>

#include "engine/store/store.h"

namespace psctl {

// Holds each worker's gradients for one sync step until all workers have pushed. They are then
// merged in worker order and applied once, so the result does not depend on when they arrived.
class SyncAccumulator {
 public:
  // `store` must outlive this.
  SyncAccumulator(Store& store, size_t workers);

  Status HoldRows(size_t worker, size_t table, const PushView& push);

  // REQUIRES: the range is within the store's share of the phase's net.
  void HoldWeights(size_t worker, size_t phase, size_t first, std::span<const float> sums);
  void HoldNormStats(size_t worker, size_t phase, size_t first, std::span<const double> increments);

  // Applies and then discards all held gradients. `examples` is the step's total over all workers.
  Status Apply(size_t phase, const psctl_step& step, size_t examples);

 private:
  struct Held {
    std::vector<SparsePush> tables;
    DenseValues dense;  // For this store's share of the net. Empty if the worker had no rows.
  };

  Status ApplyRows(size_t phase, size_t table, const psctl_step& step);
  Status ApplyDense(size_t phase, const psctl_step& step, size_t examples);

  Store& store_;
  std::vector<Held> workers_;
  PushMerger merger_;
};

}  // namespace psctl
