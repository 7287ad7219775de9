#include "engine/ops/linear_math.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/device/multiply.h"

namespace psctl {
namespace {

// The comparison lets a NaN through, so that divergence shows in the loss.
PSCTL_VECTORIZED void AddToRows(const float* __restrict bias, size_t rows, size_t width, bool relu,
                                float* __restrict y) {
  for (; rows > 0; --rows, y += width) {
    for (size_t i = 0; i < width; ++i) {
      const float sum = y[i] + bias[i];
      y[i] = relu && sum < 0 ? 0 : sum;
    }
  }
}

PSCTL_VECTORIZED void SumRows(const float* __restrict x, size_t rows, size_t width,
                              float* __restrict sums) {
  std::fill_n(sums, width, 0.0F);
  for (; rows > 0; --rows, x += width) {
    for (size_t i = 0; i < width; ++i) sums[i] += x[i];
  }
}

}  // namespace

void LinearForward(const LinearShape& layer, const float* weights, Activation activation,
                   size_t rows, const float* x, float* y, bool training) {
  MultiplyByWeights(layer, weights, rows, x, y, training);
  AddBias(layer, weights, activation, rows, y);
}

void MultiplyByWeights(const LinearShape& layer, const float* weights, size_t rows, const float* x,
                       float* y, bool training) {
  Multiply({rows,
            layer.outputs(),
            layer.inputs(),
            {x},
            {weights + layer.weights.offset},
            y,
            training && layer.has_fixed_rows,
            training ? layer.precision : Precision::kFp32});
}

void AddBias(const LinearShape& layer, const float* weights, Activation activation, size_t rows,
             float* y) {
  if (layer.bias.size() == 0) return;
  AddToRows(weights + layer.bias.offset, rows, layer.outputs(), activation == Activation::kRelu, y);
}

void LinearWeightGradients(const LinearShape& layer, size_t rows, const float* x, const float* dy,
                           float* gradients) {
  Multiply({layer.inputs(),
            layer.outputs(),
            rows,
            {x, true},
            {dy},
            gradients + layer.weights.offset,
            layer.has_fixed_rows,
            layer.precision});
  if (layer.bias.size() > 0) SumRows(dy, rows, layer.outputs(), gradients + layer.bias.offset);
}

void LinearInputGradient(const LinearShape& layer, const float* weights, size_t rows,
                         const float* dy, InputGradient dx) {
  (dx.adds ? MultiplyAndAdd : Multiply)({rows,
                                         layer.inputs(),
                                         layer.outputs(),
                                         {dy},
                                         {weights + layer.weights.offset, true},
                                         dx.values,
                                         layer.has_fixed_rows,
                                         layer.precision});
}

}  // namespace psctl
