#pragma once

#include <memory>
#include <span>

#include "engine/batch/step.h"
#include "engine/model/net_shape.h"

namespace psctl {

class Collective;
class Device;

// One phase's net on some back end. It holds a batch's activations, but no weights. Training,
// evaluation and prediction all go through Forward. For one thread at a time.
class Net {
 public:
  virtual ~Net() = default;

  // Returns outputs[rows][heads] for an Objective, valid until the next call. In training, which
  // also means dropout, pass `gradients`.
  // REQUIRES: the step has work, and its rows have been pulled.
  virtual Result<std::span<const float>> Forward(const Step& step, const DenseValues& values,
                                                 DenseValues* gradients = nullptr) = 0;

  // Completes `gradients` and fills those of the step's tables, as far as the phase trains them.
  // They are those of the objective, summed over the examples.
  // REQUIRES: the arguments are those of the last Forward.
  virtual Status Backward(const DenseValues& values, Step* step, DenseValues* gradients) = 0;
};

// For both, the references must outlive the net. The first takes no split layers. For those, the
// second needs `ranks`, which must be able to use the device's memory.
std::unique_ptr<Net> NewCpuNet(const Job& job, size_t phase, const NetShape& shape);
std::unique_ptr<Net> NewDeviceNet(const Job& job, size_t phase, const NetShape& shape,
                                  Device& device, Collective* ranks = nullptr);

}  // namespace psctl
