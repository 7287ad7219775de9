// A fully connected layer on oneDNN. Matrices are row-major, with a row for each example, and
// `weights` and `gradients` are those of the whole net. Each call stays on the calling thread.
#pragma once

#include "engine/model/net_shape.h"

namespace psctl {

enum class Activation { kNone, kRelu };

// y = activation(x * W + b). REQUIRES: a layer with an activation has a bias.
void LinearForward(const LinearShape& layer, const float* weights, Activation activation,
                   size_t rows, const float* x, float* y, bool training = false);

// Its second half: y = activation(y + b).
void AddBias(const LinearShape& layer, const float* weights, Activation activation, size_t rows,
             float* y);

// For the next two, `dy` is the gradient before the activation.

// Writes the gradients of W and b, summed over the rows.
void LinearWeightGradients(const LinearShape& layer, size_t rows, const float* x, const float* dy,
                           float* gradients);

void LinearInputGradient(const LinearShape& layer, const float* weights, size_t rows,
                         const float* dy, float* dx);

}  // namespace psctl
