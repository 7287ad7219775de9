// In place of oneDNN.
#include <algorithm>

#include "engine/device/multiply.h"

namespace psctl {

void MultiplyAndAdd(const Product& product) {
  const auto& [m, n, k, a, b, c, recurs, precision] = product;
  for (size_t i = 0; i < m; ++i) {
    for (size_t l = 0; l < k; ++l) {
      const float factor = a.data[a.transposed ? l * m + i : i * k + l];
      for (size_t j = 0; j < n; ++j) {
        c[i * n + j] += factor * b.data[b.transposed ? j * k + l : l * n + j];
      }
    }
  }
}

void Multiply(const Product& product) {
  std::fill_n(product.c, product.m * product.n, 0.0F);
  MultiplyAndAdd(product);
}

}  // namespace psctl
