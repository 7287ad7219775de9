#pragma once

#include <cstddef>

#include "engine/base/precision.h"

namespace psctl {

// c[m][n] = a[m][k] * b[k][n], row-major. A transposed operand is stored the other way round. Any
// size may be 0.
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

  // Whether products of these sizes come again and again, as in training. A large one is then worth
  // code of its own.
  bool recurs = false;

  // What the factors may be rounded to. REQUIRES: for kBf16, HostHasBf16().
  Precision precision = Precision::kFp32;
};

// Whether the processor multiplies bf16 itself. Emulating that would be slower than fp32.
bool HostHasBf16();

// In host memory, with oneDNN, on the calling thread alone.
void Multiply(const Product& product);

}  // namespace psctl
