#include "engine/ops/column_sums.h"

#include "engine/base/cpu.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED void SumProducts(const float* x, const float* factors, size_t rows, size_t width,
                                  float* __restrict sums) {
  std::fill_n(sums, width, 0.0F);
  for (size_t first = 0; first < rows * width; first += width) {
    if (factors == nullptr) {
      for (size_t i = 0; i < width; ++i) sums[i] += x[first + i];
    } else {
      for (size_t i = 0; i < width; ++i) sums[i] += x[first + i] * factors[first + i];
    }
  }
}

}  // namespace

void ColumnSums::SumLikeOutput(const OpCall& call, const float* x, const float* factors,
                               float* sums) {
  const size_t width = call.output_width();
  if (call.on_host()) return SumProducts(x, factors, call.rows(), width, sums);
  Sum({x, call.rows(), width, nullptr, width, nullptr, factors}, sums);
}

}  // namespace psctl
