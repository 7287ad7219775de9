#pragma once

#include <memory>

#include "engine/batch/parameters.h"
#include "engine/ranks/barrier.h"
#include "engine/ranks/placed_net.h"
#include "engine/ranks/placed_table.h"
#include "engine/store/store.h"

namespace psctl {

// Keeps a rank's workers in lockstep with the other ranks. The workers wait at a barrier before and
// after computing a step, and the last to arrive runs the collectives for all of them.
class StepSynchronizer {
 public:
  // The references must outlive the synchronizer.
  StepSynchronizer(Store& store, const std::vector<NetShape>& shapes,
                   std::unique_ptr<Collective> ranks);

  // The result must not outlive the synchronizer.
  std::unique_ptr<Parameters> NewParameters(size_t worker);

  // Every rank must make the same calls of the result, which must not outlive the synchronizer.
  // REQUIRES: the rank has one worker.
  std::unique_ptr<NetStore> NewNetStore();

  // Fails once a worker has left. Thread-safe.
  Status Check() const { return barrier_.Check(); }

 private:
  class WorkerParameters;

  // A worker's arguments, for the thread that runs the collectives.
  struct WorkerSlot {
    Step* requested = nullptr;
    DenseValues* values = nullptr;
    const Step* pushed = nullptr;
    const DenseValues* gradients = nullptr;
    std::vector<std::vector<uint64_t>> upcoming_keys;  // By table.
  };

  Status Prefetch(size_t table);
  Status Pull(size_t phase);
  Status Push(size_t phase);
  Status PushNet(size_t phase, const psctl_step& moment);
  Status Decay(size_t phase, const psctl_step& moment);

  Store& store_;
  const std::unique_ptr<Collective> ranks_;
  std::vector<std::unique_ptr<PlacedTable>> tables_;
  std::vector<PlacedNet> nets_;
  Barrier barrier_;
  std::vector<WorkerSlot> slots_;

  std::vector<TableStep*> parts_;
  std::vector<size_t> examples_of_ranks_;
  std::vector<uint64_t> own_keys_;
  std::vector<uint64_t> all_keys_;
  PushMerger merger_;
  DenseValues sums_;
};

}  // namespace psctl
