#include "engine/ops/mlp.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/device/exponentials.h"
#include "engine/device/kernels.h"
#include "engine/ops/linear_math.h"

namespace psctl {
namespace {

void DropUnits(const Dropout& dropout, const LinearShape& layer, size_t rows, float* y) {
  if (dropout.rate == 0) return;
  const kernel::Drop drop = {y,
                             layer.outputs(),
                             dropout.rate,
                             Hash(layer.weights.name, dropout.seed),
                             dropout.step,
                             dropout.first_row};
  for (size_t row = 0; row < rows; ++row) {
    for (size_t draw = 0; 4 * draw < layer.outputs(); ++draw) drop(row, draw);
  }
}

// A dropped unit's output is zero, like an inactive ReLU's, so one test masks both gradients.
PSCTL_VECTORIZED void ReluBackward(const float* __restrict y, float kept_scale,
                                   std::span<float> dy) {
  float* __restrict gradient = dy.data();
  for (size_t i = 0; i < dy.size(); ++i) {
    const float scaled = gradient[i] * kept_scale;
    gradient[i] = y[i] > 0 ? scaled : 0;
  }
}

// Adds the bias to `sums`, applies SiLU, and leaves its slopes in `sums`.
PSCTL_VECTORIZED void SiluForward(const float* __restrict bias, size_t rows, size_t width,
                                  float* __restrict sums, float* __restrict y) {
  for (; rows > 0; --rows, sums += width, y += width) {
    for (size_t i = 0; i < width; ++i) {
      const float sum = sums[i] + bias[i];
      const float gate = FastSigmoid(sum);
      y[i] = sum * gate;
      sums[i] = gate + sum * gate * (1 - gate);
    }
  }
}

PSCTL_VECTORIZED void SiluBackward(const float* __restrict slopes, std::span<float> dy) {
  float* __restrict gradient = dy.data();
  for (size_t i = 0; i < dy.size(); ++i) gradient[i] *= slopes[i];
}

}  // namespace

const float* Mlp::Forward(const float* weights, size_t rows, const float* x, const Dropout& dropout,
                          bool training) {
  kept_scale_ = 1 / (1 - dropout.rate);
  levels_[0].sparsity.Fill(rows, layers_[0].inputs());
  levels_[0].values = x;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const LinearShape& layer = layers_[i];
    Level& y = levels_[i + 1];
    y.plain.resize(rows * layer.outputs());
    if (units_ == Units::kSilu) {
      float* slopes = AtLeast(y.plain.size(), &y.buffer);
      MultiplyByWeights(layer, weights, rows, levels_[i].values, slopes, training);
      SiluForward(weights + layer.bias.offset, rows, layer.outputs(), slopes, y.plain.data());
      for (float* values : {y.plain.data(), slopes}) DropUnits(dropout, layer, rows, values);
      y.sparsity.Fill(rows, layer.outputs());
      y.values = y.plain.data();
      continue;
    }
    // Scoring avoids the sparse path: a score must not depend on the other rows of its batch, even
    // in its last digit.
    if (!training) {
      LinearForward(layer, weights, Activation::kRelu, rows, x, y.plain.data());
      x = y.plain.data();
      continue;
    }
    linear_.Forward(layer, weights, levels_[i].packed(), y.plain.data());
    DropUnits(dropout, layer, rows, y.plain.data());
    y.sparsity.Fit(y.plain.data(), rows, layer.outputs());
    y.values = y.sparsity.Pack(y.plain, &y.buffer).data();
  }
  return levels_.back().plain.data();
}

void Mlp::Backward(const float* weights, std::span<float> dy, float* gradients,
                   std::optional<InputGradient> dx) {
  // No gradient passes through a unit that did not fire, so each layer's gradient has the same
  // sparsity pattern as its output.
  dy = levels_.back().sparsity.Pack(dy, &deltas_[layers_.size() % 2]);
  for (size_t i = layers_.size(); i-- > 0;) {
    const Level& x = levels_[i];
    const Level& y = levels_[i + 1];
    units_ == Units::kRelu ? ReluBackward(y.values, kept_scale_, dy)
                           : SiluBackward(y.buffer.data(), dy);
    const Packed packed = {y.sparsity, dy.data()};
    if (gradients != nullptr) linear_.WeightGradients(layers_[i], x.packed(), packed, gradients);
    if (i > 0) {
      dy = {AtLeast(x.sparsity.packed_size(), &deltas_[i % 2]), x.sparsity.packed_size()};
      linear_.Backward(layers_[i], weights, x.sparsity, packed, {dy.data()});
    } else if (dx) {
      linear_.Backward(layers_[i], weights, x.sparsity, packed, *dx);
    }
  }
}

}  // namespace psctl
