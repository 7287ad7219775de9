#include "engine/model/linear.h"

#include <dnnl.h>

#include <algorithm>

#include "engine/base/cpu.h"

// From OpenMP, whose header only some compilers have.
extern "C" void omp_set_num_threads(int threads);  // NOLINT(readability-identifier-naming)

namespace psctl {
namespace {

struct Operand {
  const float* data;
  bool transposed = false;
};

// c[m][n] = a[m][k] * b[k][n], where a transposed operand is stored the other way round.
void Multiply(size_t m, size_t n, size_t k, Operand a, Operand b, float* c) {
  if (k == 0) std::fill_n(c, m * n, 0.0F);
  if (m * n * k == 0) return;
  // Workers are the unit of parallelism. This setting belongs to the calling thread.
  omp_set_num_threads(1);
  const auto dim = [](size_t size) { return static_cast<dnnl_dim_t>(size); };
  PSCTL_CHECK(dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', dim(m), dim(n), dim(k),
                         1, a.data, dim(a.transposed ? m : k), b.data, dim(b.transposed ? k : n), 0,
                         c, dim(n)) == dnnl_success);
}

// The comparison lets a NaN through, so that divergence shows in the loss.
PSCTL_VECTORIZED void AddBias(const float* __restrict bias, size_t rows, size_t width, bool relu,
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
                   size_t rows, const float* x, float* y) {
  Multiply(rows, layer.outputs(), layer.inputs(), {x}, {weights + layer.weights.offset}, y);
  if (layer.bias.size() == 0) return;
  AddBias(weights + layer.bias.offset, rows, layer.outputs(), activation == Activation::kRelu, y);
}

void LinearWeightGradients(const LinearShape& layer, size_t rows, const float* x, const float* dy,
                           float* gradients) {
  Multiply(layer.inputs(), layer.outputs(), rows, {x, true}, {dy},
           gradients + layer.weights.offset);
  if (layer.bias.size() > 0) SumRows(dy, rows, layer.outputs(), gradients + layer.bias.offset);
}

void LinearInputGradient(const LinearShape& layer, const float* weights, size_t rows,
                         const float* dy, float* dx) {
  Multiply(rows, layer.inputs(), layer.outputs(), {dy}, {weights + layer.weights.offset, true}, dx);
}

}  // namespace psctl
