#pragma once

#include <memory>

#include "engine/graph/executor.h"
#include "engine/model/device_optimizer.h"

namespace psctl {

// Trains a phase's net on a device, where the net, its gradients and its optimizer's state stay
// from the first step of a phase run to the last. Meanwhile the stored net is out of date. With
// several ranks, all must make the same calls, except of Regularize. Not thread-safe.
class ResidentNet {
 public:
  // All must outlive the net.
  struct Options {
    const Job& job;
    size_t phase;
    const NetShape& shape;  // Of this rank's share.
    Device& device;
    Executor& executor;  // It holds the net and the gradients.
    NetStore& store;
    Collective* ranks;  // For the device's memory. Null for a lone worker.
  };

  // Returns null unless the phase trains its net, with an optimizer that has a device form.
  static std::unique_ptr<ResidentNet> New(const Options& options);

  // Begins a phase run. REQUIRES: the executor's device_values() are those of the stored net.
  Status Begin();

  // Like the function Regularize, after the executor's Backward.
  Status Regularize(Step* step);

  // Queues the step's update, even if this rank had no work. `examples` counts those of all ranks.
  Status Update(const Step& step, size_t examples);

  // Ends the phase run, and stores the net. It is also left in `values`, which has its sizes.
  Status End(DenseValues* values);

 private:
  ResidentNet(const Options& options, std::unique_ptr<DeviceOptimizer> optimizer);

  Result<double> SumSquaredGradients();
  Status SumOverRanks();

  const Options options_;
  const std::unique_ptr<DeviceOptimizer> optimizer_;
  DeviceValues& values_;
  DeviceValues& gradients_;
  DeviceArray<double> norm_decays_;
  DeviceArray<double> squares_;
};

}  // namespace psctl
