#pragma once

#include <cstddef>

#include "engine/base/precision.h"

namespace psctl {

// A matrix product, c[m][n] = a[m][k] * b[k][n], row-major. A transposed operand is stored as
// a[k][m] or b[n][k]. Any size may be 0.
struct Product {
  struct Operand {
    const float* data;
    bool transposed = false;
  };

  // The width of each operand as it is stored.
  size_t a_width() const { return a.transposed ? m : k; }
  size_t b_width() const { return b.transposed ? k : n; }

  size_t m;
  size_t n;
  size_t k;
  Operand a;
  Operand b;
  float* c;

  // Whether products of these sizes are repeated, as in training. For a large product, it then pays
  // to have oneDNN generate specialized code.
  bool recurs = false;

  // The precision that the operands may be rounded to. REQUIRES: for kBf16 on the host,
  // HostHasBf16().
  Precision precision = Precision::kFp32;
};

// Whether the processor has bf16 instructions. Emulating them would be slower than fp32.
bool HostHasBf16();

// Computes a product in host memory with oneDNN, using only the calling thread.
void Multiply(const Product& product);

// Like Multiply, but adds the product to c.
void MultiplyAndAdd(const Product& product);

}  // namespace psctl
