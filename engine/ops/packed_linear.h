#pragma once

#include "engine/ops/activation_sparsity.h"
#include "engine/ops/linear_math.h"

namespace psctl {

// The operations of linear_math.h for a hidden layer in training, on packed matrices (see
// ActivationSparsity). Only the order of summation differs. An instance holds only scratch buffers,
// so all layers can share it.
class PackedLinear {
 public:
  // y = relu(x * W + b), as a plain matrix.
  void Forward(const LinearShape& layer, const float* weights, Packed x, float* y);

  // Writes the gradients of W and b, summed over the rows.
  void WeightGradients(const LinearShape& layer, Packed x, Packed dy, float* gradients);

  // Writes the gradient of the layer's input to `dx`, packed to the pattern `x`.
  void Backward(const LinearShape& layer, const float* weights, const ActivationSparsity& x,
                Packed dy, InputGradient dx);

 private:
  // Scratch copies of parts of W or of its gradient. Busy inputs are the busy columns of x, and
  // busy outputs are the busy columns of dy.
  AlignedFloats block_;      // [busy inputs][outputs], or [busy outputs][busy inputs]
  AlignedFloats by_input_;   // [inputs][busy outputs]
  AlignedFloats by_output_;  // [outputs][busy inputs]
};

}  // namespace psctl
