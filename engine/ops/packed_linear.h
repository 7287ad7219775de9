#pragma once

#include "engine/ops/activation_sparsity.h"
#include "engine/ops/linear_math.h"

namespace psctl {

// What linear_math.h does for a hidden layer in training, on matrices that are packed to patterns.
// The sums are the same, but for their order. It holds only memory, so one serves all layers.
class PackedLinear {
 public:
  // y = relu(x * W + b), as a plain matrix.
  void Forward(const LinearShape& layer, const float* weights, Packed x, float* y);

  // Writes the gradients of W and b, summed over the rows.
  void WeightGradients(const LinearShape& layer, Packed x, Packed dy, float* gradients);

  // `dx` is packed to the pattern `x`.
  void InputGradient(const LinearShape& layer, const float* weights, const ActivationSparsity& x,
                     Packed dy, float* dx);

 private:
  // Parts of W or of its gradient. "Busy" inputs are those of x, and outputs those of dy.
  AlignedFloats block_;      // [busy inputs][outputs], or [busy outputs][busy inputs]
  AlignedFloats by_input_;   // [inputs][busy outputs]
  AlignedFloats by_output_;  // [outputs][busy inputs]
};

}  // namespace psctl
