#include "engine/model/mlp.h"

#include <algorithm>

#include "engine/base/cpu.h"
#include "engine/device/kernels.h"
#include "engine/model/linear.h"

namespace psctl {
namespace {

void Drop(const Dropout& dropout, const LinearShape& layer, size_t rows, float* y) {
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

// A dropped unit is zero, like one that the ReLU shut.
PSCTL_VECTORIZED void ReluBackward(const float* __restrict y, float kept_scale,
                                   std::span<float> dy) {
  float* __restrict gradient = dy.data();
  for (size_t i = 0; i < dy.size(); ++i) {
    const float scaled = gradient[i] * kept_scale;
    gradient[i] = y[i] > 0 ? scaled : 0;
  }
}

}  // namespace

const float* Mlp::Forward(const float* weights, size_t rows, const float* x, const Dropout& dropout,
                          bool training) {
  rows_ = rows;
  input_ = x;
  kept_scale_ = 1 / (1 - dropout.rate);
  for (size_t i = 0; i < layers_.size(); ++i) {
    outputs_[i].resize(rows * layers_[i].outputs());
    LinearForward(layers_[i], weights, Activation::kRelu, rows, x, outputs_[i].data(), training);
    if (dropout.rate > 0) Drop(dropout, layers_[i], rows, outputs_[i].data());
    x = outputs_[i].data();
  }
  return x;
}

std::span<float> Mlp::Backward(const float* weights, std::span<float> dy, float* gradients,
                               bool wants_input) {
  for (size_t i = layers_.size(); i-- > 0;) {
    const LinearShape& layer = layers_[i];
    ReluBackward(outputs_[i].data(), kept_scale_, dy);
    if (gradients != nullptr) {
      LinearWeightGradients(layer, rows_, i > 0 ? outputs_[i - 1].data() : input_, dy.data(),
                            gradients);
    }
    if (i == 0 && !wants_input) return {};
    AlignedFloats& dx = deltas_[i % 2];
    dx.resize(std::max(dx.size(), rows_ * layer.inputs()));
    LinearInputGradient(layer, weights, rows_, dy.data(), dx.data());
    dy = std::span(dx).first(rows_ * layer.inputs());
  }
  return dy;
}

}  // namespace psctl
