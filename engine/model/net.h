#pragma once

#include <memory>
#include <span>

#include "engine/model/net_shape.h"
#include "engine/model/step.h"

namespace psctl {

// One phase's net on some back end. It holds a batch's activations, but no weights. Training,
// evaluation and prediction all go through Forward. For one thread at a time.
class Net {
 public:
  virtual ~Net() = default;

  // Returns outputs[rows][heads] for an Objective, valid until the next call. In training, which
  // also means dropout, pass `gradients`.
  // REQUIRES: the batch has rows, and they have been pulled.
  virtual std::span<const float> Forward(const Step& step, const DenseValues& values,
                                         DenseValues* gradients = nullptr) = 0;

  // Completes `gradients` and fills those of the step's tables, as far as the phase trains them.
  // They are sums over the examples. REQUIRES: the arguments are those of the last Forward.
  virtual void Backward(std::span<const float> output_gradients, const DenseValues& values,
                        Step* step, DenseValues* gradients) = 0;
};

// `job` and `shape` must outlive the net.
std::unique_ptr<Net> NewCpuNet(const Job& job, size_t phase, const NetShape& shape);

}  // namespace psctl
