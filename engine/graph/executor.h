#pragma once

#include <list>
#include <memory>
#include <span>

#include "engine/graph/device_values.h"
#include "engine/graph/op.h"

namespace psctl {

// Runs a graph forwards and backwards, on the host or on a device. It holds a batch's activations,
// and on a device also the net. Training, evaluation and serving all go through Forward. For one
// thread at a time.
class Executor {
 public:
  // Without a `device`, it runs on the host, and ops use their fastest code for it. With one, they
  // use only kernels and matrix products. Split layers need `ranks`, which must be able to use the
  // device's memory. All arguments must outlive this.
  Executor(const Graph& graph, const Job& job, size_t phase, Device* device = nullptr,
           Collective* ranks = nullptr);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // Returns outputs[rows][heads], valid until the next call. For training, which also means
  // dropout, pass `gradients`; its norm_stats then get what the step adds to the statistics.
  // REQUIRES: the step has work, and its rows have been pulled.
  Result<std::span<const float>> Forward(const Step& step, const DenseValues& values,
                                         DenseValues* gradients = nullptr);

  // Like Forward, but without copying the net to the device or its gradients back: it uses
  // device_values() as they are, and training fills device_gradients(). REQUIRES: a device.
  Result<std::span<const float>> ForwardResident(const Step& step, bool training);
  DeviceValues& device_values() { return device_values_; }
  DeviceValues& device_gradients() { return device_gradients_; }

  // Given the gradient of those outputs, fills the weights in Forward's `gradients` and the
  // gradients of the step's tables, as far as the phase trains them. They are sums over the rows.
  // REQUIRES: the last call was Forward for training, and its arguments have not changed.
  Status Backward(std::span<const float> output_gradients, Step* step);

 private:
  // One node, or several that are fused.
  struct Instruction {
    std::shared_ptr<const Computation> op;
    size_t last_node;
    OpCall call;
  };

  const ItemLayout* LayoutOf(const ItemAxis& axis);
  void PlanInstructions();
  Result<std::span<const float>> RunForward(const Step& step);
  void UploadTensors(const Node& node, const DenseValues& values);
  void DownloadGradients(const Node& node);

  const Graph& graph_;
  const std::unique_ptr<Device> host_;  // Null if a device was given.
  StepContext context_;
  std::optional<DeviceBatch> ids_;
  std::list<ItemLayout> layouts_;
  std::vector<Activations> activations_;  // For each node.
  std::vector<Instruction> instructions_;
  DeviceArray<float> output_gradients_;

  // For a device. The host's values and gradients are null unless the step copies them.
  DeviceValues device_values_;
  DeviceValues device_gradients_;
  const DenseValues* host_values_ = nullptr;
  DenseValues* host_gradients_ = nullptr;
  std::vector<float> host_outputs_;
};

}  // namespace psctl
