// The kernels that train a net without taking it off its device. kernels.h says what all kernels
// share.
#pragma once

#include <cmath>
#include <cstddef>

#include "engine/device/portable.h"

namespace psctl::kernel {

// Grid: [1][values]. y = kept * y + factor * x, for the L2 penalty, clipping and SGD.
struct ScaleAndAdd {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    y[i] = kept * y[i] + factor * x[i];
  }

  float kept;
  float* y;
  float factor;
  const float* x;
};

// Grid: [1][piece_count]. Piece i sums the squares of every piece_count-th number from i on.
struct SumSquares {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t piece) const {
    double sum = 0;
    for (size_t i = piece; i < count; i += piece_count) sum += double{x[i]} * x[i];
    pieces[piece] = sum;
  }

  const float* x;
  size_t count;
  size_t piece_count;
  double* pieces;
};

// What the optimizers with two moments share. Each array has a number for each weight.
struct Moments {
  float* weights;
  float* means;
  float* squares;
  const float* sums;  // The gradients, summed over the step's examples.
  float share;        // 1 / examples.
};

// Grid: [1][weights]. The bundled plugin `adam`.
struct AdamStep {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    const float gradient = of.sums[i] * of.share;
    const float mean = of.means[i] = beta1 * of.means[i] + (1 - beta1) * gradient;
    const float square = of.squares[i] = beta2 * of.squares[i] + (1 - beta2) * gradient * gradient;
    of.weights[i] -= rate * (mean / (std::sqrt(square) + epsilon));
  }

  Moments of;
  float rate;  // With the step's bias correction.
  float beta1;
  float beta2;
  float epsilon;
};

// Grid: [1][weights]. The bundled plugin `adam_d2sum`.
struct AdamD2SumStep {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    const float gradient = of.sums[i] * of.share;
    const float mean = of.means[i] = momentum * of.means[i] + (1 - momentum) * gradient;
    const float square = of.squares[i] = decay * of.squares[i] + gradient * gradient;
    of.weights[i] -=
        rate * mean * std::sqrt((steps + epsilon * steps) / (square + epsilon * steps));
  }

  Moments of;
  float rate;
  float momentum;
  float decay;
  float epsilon;
  float steps;  // Their decayed count, with this one.
};

// Grid: [1][statistics]. What DenseTable::UpdateNormStats does on the host.
struct MergeNormStats {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    stats[i] = decays[i] * stats[i] + increments[i];
  }

  double* stats;
  const double* decays;
  const double* increments;
};

}  // namespace psctl::kernel
