#include "engine/ops/packed_linear.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/base/simd.h"
#include "engine/device/multiply.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

using Indices = std::span<const uint32_t>;

[[gnu::always_inline]] inline float Dot(const float* a, const float* b, size_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

// c += strays(a) * b, where c and b are `width` wide.
PSCTL_VECTORIZED void AddStrayProduct(Packed a, const float* b, size_t width, float* c) {
  for (size_t row = 0; row < a.sparsity.rows(); ++row, c += width) {
    a.sparsity.ForEachStray(
        row, [=](size_t column, size_t place) __attribute__((always_inline)) {
          AddScaled(a.values[place], b + column * width, width, c);
        });
  }
}

// c += transpose(strays(a)) * b, where c and b are `width` wide.
PSCTL_VECTORIZED void AddTransposedStrayProduct(Packed a, const float* b, size_t width, float* c) {
  for (size_t row = 0; row < a.sparsity.rows(); ++row, b += width) {
    a.sparsity.ForEachStray(
        row, [=](size_t column, size_t place) __attribute__((always_inline)) {
          AddScaled(a.values[place], b, width, c + column * width);
        });
  }
}

// Writes the strays of dx = dy * transpose(w). `by_input` has the columns of w that are busy in dy.
PSCTL_VECTORIZED void StrayInputGradients(const ActivationSparsity& x, Packed dy, const float* w,
                                          size_t outputs, const float* by_input, float* dx) {
  const size_t busy = dy.sparsity.busy().size();
  for (size_t row = 0; row < x.rows(); ++row) {
    x.ForEachStray(
        row, [=](size_t input, size_t to) __attribute__((always_inline)) {
          float sum = Dot(dy.values + row * busy, by_input + input * busy, busy);
          dy.sparsity.ForEachStray(row, [&](size_t output, size_t from) {
            sum += dy.values[from] * w[input * outputs + output];
          });
          dx[to] = sum;
        });
  }
}

PSCTL_VECTORIZED void SumPackedRows(Packed x, size_t width, float* sums) {
  const Indices busy = x.sparsity.busy();
  std::vector<float> busy_sums(busy.size());
  std::fill_n(sums, width, 0.0F);
  for (size_t row = 0; row < x.sparsity.rows(); ++row) {
    AddScaled(1, x.values + row * busy.size(), busy.size(), busy_sums.data());
    x.sparsity.ForEachStray(row,
                            [=](size_t column, size_t place) { sums[column] += x.values[place]; });
  }
  for (size_t i = 0; i < busy.size(); ++i) sums[busy[i]] = busy_sums[i];
}

const float* PickRows(const float* from, size_t width, Indices rows, AlignedFloats* buffer) {
  float* to = AtLeast(rows.size() * width, buffer);
  for (const uint32_t row : rows) to = std::copy_n(from + row * width, width, to);
  return buffer->data();
}

// Sets to(j)[i] = from(i)[j], where from(i) and to(j) return pointers to the starts of rows.
template <typename From, typename To>
void Transpose(size_t rows, size_t columns, From from, To to) {
  for (size_t i = 0; i + 4 <= rows; i += 4) {
    for (size_t j = 0; j + 4 <= columns; j += 4) {
      TransposeFour({from(i) + j, from(i + 1) + j, from(i + 2) + j, from(i + 3) + j},
                    {to(j) + i, to(j + 1) + i, to(j + 2) + i, to(j + 3) + i});
    }
  }
  for (size_t i = 0; i < rows; ++i) {
    for (size_t j = i < rows / 4 * 4 ? columns / 4 * 4 : 0; j < columns; ++j) to(j)[i] = from(i)[j];
  }
}

}  // namespace

void PackedLinear::Forward(const LinearShape& layer, const float* weights, Packed x, float* y) {
  const size_t rows = x.sparsity.rows();
  if (x.sparsity.full()) {
    return LinearForward(layer, weights, Activation::kRelu, rows, x.values, y, true);
  }
  const float* w = weights + layer.weights.offset;
  const Indices busy = x.sparsity.busy();
  const float* block = PickRows(w, layer.outputs(), busy, &block_);
  Multiply({rows, layer.outputs(), busy.size(), {x.values}, {block}, y, true, layer.precision});
  AddStrayProduct(x, w, layer.outputs(), y);
  AddBias(layer, weights, Activation::kRelu, rows, y);
}

void PackedLinear::WeightGradients(const LinearShape& layer, Packed x, Packed dy,
                                   float* gradients) {
  if (x.sparsity.full() && dy.sparsity.full()) {
    return LinearWeightGradients(layer, x.sparsity.rows(), x.values, dy.values, gradients);
  }
  const size_t outputs = layer.outputs();
  const Indices ins = x.sparsity.busy();
  const Indices outs = dy.sparsity.busy();
  float* dw = gradients + layer.weights.offset;

  // Compute the rows of dw for the quiet inputs.
  if (!x.sparsity.full()) {
    by_input_.assign(layer.inputs() * outs.size(), 0);
    AddTransposedStrayProduct(x, dy.values, outs.size(), by_input_.data());
    std::fill_n(dw, layer.weights.size(), 0.0F);
    for (size_t input = 0, next = 0; input < layer.inputs(); ++input) {
      for (const uint32_t output : outs) dw[input * outputs + output] = by_input_[next++];
    }
    for (size_t row = 0; row < x.sparsity.rows(); ++row) {
      x.sparsity.ForEachStray(row, [&](size_t input, size_t i) {
        dy.sparsity.ForEachStray(row, [&](size_t output, size_t j) {
          dw[input * outputs + output] += x.values[i] * dy.values[j];
        });
      });
    }
  }

  // Compute the rows of dw for the busy inputs.
  float* block = AtLeast(outs.size() * ins.size(), &block_);
  Multiply({outs.size(),
            ins.size(),
            x.sparsity.rows(),
            {dy.values, true},
            {x.values},
            block,
            true,
            layer.precision});
  by_output_.assign(outputs * ins.size(), 0);
  const auto of_output = [&](size_t output) { return &by_output_[output * ins.size()]; };
  for (size_t i = 0; i < outs.size(); ++i) {
    std::copy_n(block + i * ins.size(), ins.size(), of_output(outs[i]));
  }
  AddTransposedStrayProduct(dy, x.values, ins.size(), by_output_.data());
  Transpose(outputs, ins.size(), of_output, [&](size_t i) { return dw + ins[i] * outputs; });

  SumPackedRows(dy, outputs, gradients + layer.bias.offset);
}

void PackedLinear::Backward(const LinearShape& layer, const float* weights,
                            const ActivationSparsity& x, Packed dy, InputGradient dx) {
  if (x.full() && dy.sparsity.full()) {
    return LinearInputGradient(layer, weights, x.rows(), dy.values, dx);
  }
  const size_t outputs = layer.outputs();
  const Indices ins = x.busy();
  const Indices outs = dy.sparsity.busy();
  const float* w = weights + layer.weights.offset;

  float* by_output = AtLeast(outputs * ins.size(), &by_output_);
  Transpose(
      ins.size(), outputs, [&](size_t i) { return w + ins[i] * outputs; },
      [&](size_t output) { return by_output + output * ins.size(); });
  const float* block = PickRows(by_output, ins.size(), outs, &block_);
  (dx.adds ? MultiplyAndAdd : Multiply)(
      {x.rows(), ins.size(), outs.size(), {dy.values}, {block}, dx.values, true, layer.precision});
  AddStrayProduct(dy, by_output, ins.size(), dx.values);
  if (x.full()) return;

  float* next = AtLeast(layer.inputs() * outs.size(), &by_input_);
  for (size_t input = 0; input < layer.inputs(); ++input) {
    for (const uint32_t output : outs) *next++ = w[input * outputs + output];
  }
  StrayInputGradients(x, dy, w, outputs, by_input_.data(), dx.values);
}

}  // namespace psctl
