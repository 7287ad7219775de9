// A fully connected layer on the host. Matrices are row-major, with a row for each example, and
// `weights` and `gradients` are those of the whole net. Each call stays on the calling thread.
#pragma once

#include "engine/graph/net_shape.h"

namespace psctl {

// y = x * weights + bias. Either tensor may be empty.
struct LinearShape {
  size_t inputs() const { return weights.rows; }
  size_t outputs() const { return weights.columns; }

  Tensor weights;                          // [inputs][outputs]
  Tensor bias;                             // [1][outputs]
  Precision precision = Precision::kFp32;  // Used for the matrix products in training.

  // Whether the steps of training have equally many rows, so that code made for one suits the next.
  bool has_fixed_rows = true;
};

enum class Activation { kNone, kRelu };

// y = activation(x * W + b). REQUIRES: a layer with an activation has a bias.
void LinearForward(const LinearShape& layer, const float* weights, Activation activation,
                   size_t rows, const float* x, float* y, bool training = false);

// The first half of LinearForward: y = x * W.
void MultiplyByWeights(const LinearShape& layer, const float* weights, size_t rows, const float* x,
                       float* y, bool training);

// The second half: y = activation(y + b).
void AddBias(const LinearShape& layer, const float* weights, Activation activation, size_t rows,
             float* y);

// Writes the gradients of W and b, summed over the rows. `dy` is the gradient before the
// activation.
void LinearWeightGradients(const LinearShape& layer, size_t rows, const float* x, const float* dy,
                           float* gradients);

// Where the gradient of a layer's input goes.
struct InputGradient {
  float* values;
  bool adds = false;  // Whether to add to the values, instead of overwriting them.
};

// Computes the gradient of x. `dy` is the gradient before the activation.
void LinearInputGradient(const LinearShape& layer, const float* weights, size_t rows,
                         const float* dy, InputGradient dx);

}  // namespace psctl
