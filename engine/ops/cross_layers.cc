#include "engine/ops/cross_layers.h"

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"

namespace psctl {
namespace {

// Adds the bias to `factors`, and computes next = x * factors + y.
PSCTL_VECTORIZED void Cross(const float* x, const float* y, const float* bias, size_t rows,
                            size_t width, float* factors, float* next) {
  for (size_t first = 0; first < rows * width; first += width) {
#pragma omp simd
    for (size_t i = first; i < first + width; ++i) {
      factors[i] += bias[i - first];
      next[i] = x[i] * factors[i] + y[i];
    }
  }
}

// Computes sum = so_far + dy * factors, and replaces the factors with their gradient. `so_far` may
// be null. If `sum` is dy itself, that is added too.
PSCTL_VECTORIZED void CrossBackward(const float* x, const float* dy, const float* so_far,
                                    size_t count, float* factors, float* sum) {
  const float own = sum == dy ? 1 : 0;
  const auto run = [=](auto earlier) __attribute__((always_inline)) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      const float gradient = dy[i];
      sum[i] = earlier(i) + gradient * (factors[i] + own);
      factors[i] = gradient * x[i];
    }
  };
  if (so_far == nullptr) return run([](size_t /*i*/) { return 0.0F; });
  run([so_far](size_t i) { return so_far[i]; });
}

}  // namespace

const float* CrossLayers::Forward(const float* weights, size_t rows, const float* x,
                                  bool training) {
  const size_t width = layers_[0].inputs();
  const float* y = x;
  for (size_t i = 0; i < layers_.size(); ++i) {
    float* factors = AtLeast(rows * width, &factors_[i]);
    MultiplyByWeights(layers_[i], weights, rows, y, factors, training);
    Cross(x, y, weights + layers_[i].bias.offset, rows, width, factors,
          AtLeast(rows * width, &outputs_[i]));
    y = outputs_[i].data();
  }
  return y;
}

void CrossLayers::Backward(const float* weights, size_t rows, const float* x, float* dy,
                           float* gradients) {
  const size_t count = rows * layers_[0].inputs();
  for (size_t i = layers_.size(); i-- > 0;) {
    float* factors = factors_[i].data();
    // The first layer's y is x, so there the two gradients meet.
    CrossBackward(x, dy, i + 1 < layers_.size() ? direct_.data() : nullptr, count, factors,
                  i > 0 ? AtLeast(count, &direct_) : dy);
    if (gradients != nullptr) {
      LinearWeightGradients(layers_[i], rows, i > 0 ? outputs_[i - 1].data() : x, factors,
                            gradients);
    }
    LinearInputGradient(layers_[i], weights, rows, factors, {dy, true});
  }
}

}  // namespace psctl
