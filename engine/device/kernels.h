// The bodies of all kernels. Each computes one cell of a grid of rows and columns, and shares
// nothing with the other cells. So the same source runs on a GPU and on the host, and no result
// depends on the order of the cells. Matrices are row-major. An array may be null where it says so.
#pragma once

#include <variant>

#include "engine/base/random.h"
#include "engine/device/loss.h"

namespace psctl::kernel {

// Long sums are taken in two launches: over pieces of this many terms, and then over the pieces.
inline constexpr size_t kPieceTerms = 32;

struct Slot {
  size_t rows_offset;  // Of its table, among the pulled rows of all tables.
  size_t pull_width;
  size_t count_columns;
  size_t dim;
  size_t scalar_column;  // In the input. Its counts come before, and its vector after.
  bool mean;
};

// A batch's ids, with the rows that were pulled for them. A cell is one slot of one row.
struct Batch {
  PSCTL_PORTABLE const float* RowOf(const Slot& slot, size_t id) const {
    return pulled + slot.rows_offset + numbers[id] * slot.pull_width;
  }

  const Slot* slots;
  size_t slot_count;
  const uint32_t* offsets;  // [cells + 1]: where each one's ids begin.
  const uint32_t* numbers;  // [ids]: each one's record in its table.
  const float* pulled;
  float* factors;   // [ids]: each one's share in the pooled value.
  uint32_t* cells;  // [ids]
};

// Grid: [rows][slots]. Fills the batch's factors and cells.
struct WeighIds {
  PSCTL_PORTABLE void operator()(size_t row, size_t slot) const {
    const size_t cell = row * batch.slot_count + slot;
    const size_t begin = batch.offsets[cell];
    const size_t end = batch.offsets[cell + 1];
    float scale = 1;
    if (batch.slots[slot].mean) {
      float total = 0;
      for (size_t id = begin; id < end; ++id) total += weights ? std::fabs(weights[id]) : 1;
      scale = total > 1e-30F ? 1 / total : 0;
    }
    for (size_t id = begin; id < end; ++id) {
      batch.factors[id] = weights ? scale * weights[id] : scale;
      batch.cells[id] = static_cast<uint32_t>(cell);
    }
  }

  Batch batch;
  const float* weights;  // [ids], or null.
};

// Grid: [rows][the slots' columns of the input]. Pools, and puts counts on the cvm scale.
struct Pool {
  PSCTL_PORTABLE float LogCount(const Slot& slot, size_t begin, size_t end, size_t which) const {
    const float scale = slot.mean && end > begin ? 1 / static_cast<float>(end - begin) : 1;
    float sum = 0;
    for (size_t id = begin; id < end; ++id) sum += scale * batch.RowOf(slot, id)[which];
    return std::log(1 + sum);
  }

  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    const Slot& slot = batch.slots[slot_of_column[column]];
    const size_t cell = row * batch.slot_count + slot_of_column[column];
    const size_t begin = batch.offsets[cell];
    const size_t end = batch.offsets[cell + 1];
    const size_t which = column + slot.count_columns - slot.scalar_column;
    float value = 0;
    if (which < slot.count_columns) {
      value = LogCount(slot, begin, end, which) - (which > 0 ? LogCount(slot, begin, end, 0) : 0);
    } else {
      for (size_t id = begin; id < end; ++id) {
        value += batch.factors[id] * batch.RowOf(slot, id)[which];
      }
    }
    input[row * width + column] = value;
  }

  Batch batch;
  const uint32_t* slot_of_column;
  float* input;
  size_t width;
};

// Grid: [rows][dim]. The sum of all ids' vectors, and each dimension's part of the pair term.
struct SumPairs {
  PSCTL_PORTABLE void operator()(size_t row, size_t d) const {
    float sum = 0;
    float squares = 0;
    for (size_t s = 0, cell = row * batch.slot_count; s < batch.slot_count; ++s, ++cell) {
      const Slot& slot = batch.slots[s];
      for (size_t id = batch.offsets[cell]; slot.dim > 0 && id < batch.offsets[cell + 1]; ++id) {
        const float value = batch.factors[id] * batch.RowOf(slot, id)[slot.count_columns + 1 + d];
        sum += value;
        squares += value * value;
      }
    }
    sums[row * dim + d] = sum;
    pairs[row * dim + d] = (sum * sum - squares) / 2;
  }

  Batch batch;
  size_t dim;
  float* sums;
  float* pairs;
};

// Grid: [rows][1]. Adds a weighted sum of some of a row's columns to its term.
struct AddColumns {
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/) const {
    float sum = terms[row];
    for (size_t i = 0; i < count; ++i) {
      sum += (weights ? weights[i] : 1) * x[row * width + (columns ? columns[i] : i)];
    }
    terms[row] = sum;
  }

  const float* x;
  size_t width;
  const size_t* columns;  // Null for the first ones.
  const float* weights;   // Null for ones.
  size_t count;
  float* terms;
};

// Grid: [pieces of the rows][width]. What they add to data_norm's S and Q, as [pieces][2][width].
struct MeasureColumns {
  PSCTL_PORTABLE void operator()(size_t piece, size_t column) const {
    double sum = 0;
    double squares = 0;
    for (size_t row = piece * kPieceTerms; row < rows && row < (piece + 1) * kPieceTerms; ++row) {
      const double deviation = x[row * width + column] - means[column];
      sum += x[row * width + column];
      squares += deviation * deviation;
    }
    pieces[2 * piece * width + column] = sum;
    pieces[(2 * piece + 1) * width + column] = squares;
  }

  const float* x;
  size_t rows;
  size_t width;
  const float* means;
  double* pieces;
};

// Grid: [rows][width], in place.
struct Normalize {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    float& value = x[row * width + column];
    value = (value - (means ? means[column] : 0)) * scales[column];
  }

  float* x;
  size_t width;
  const float* means;  // Null for zeros, as for a gradient.
  const float* scales;
};

// Grid: [pieces of the rows][count]. Weighted sums of some columns.
struct SumColumns {
  PSCTL_PORTABLE void operator()(size_t piece, size_t i) const {
    const size_t column = columns ? columns[i] : i;
    float sum = 0;
    for (size_t row = piece * kPieceTerms; row < rows && row < (piece + 1) * kPieceTerms; ++row) {
      sum += (weights ? weights[row] : 1) * x[row * width + column];
    }
    pieces[piece * count + i] = sum;
  }

  const float* x;
  size_t rows;
  size_t width;
  const size_t* columns;  // Null for the first ones.
  size_t count;
  const float* weights;  // [rows], or null for ones.
  float* pieces;
};

// Grid: [sums][width]. Sum i is of the pieces from begins[i] to begins[i + 1].
template <typename T>
struct SumPieces {
  PSCTL_PORTABLE void operator()(size_t i, size_t column) const {
    T sum = 0;
    for (size_t piece = begins ? begins[i] : 0; piece < (begins ? begins[i + 1] : count); ++piece) {
      sum += pieces[piece * width + column];
    }
    sums[i * width + column] = sum;
  }

  const T* pieces;
  size_t width;
  const uint32_t* begins;  // Null for one sum, of `count` pieces.
  size_t count;
  T* sums;
};

// Grid: [rows][width], in place. The comparison lets a NaN through, so that divergence shows.
struct AddBias {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    const float sum = y[row * width + column] + bias[column];
    y[row * width + column] = relu && sum < 0 ? 0 : sum;
  }

  float* y;
  size_t width;
  const float* bias;
  bool relu;
};

// Grid: [rows][width / 4, rounded up], in place. Each draw decides four units.
struct Drop {
  PSCTL_PORTABLE void operator()(size_t row, size_t draw) const {
    Random random(seed, step, first_row + row);
    random.Skip(draw);
    uint64_t bits = random.Next();
    for (size_t i = 4 * draw; i < width && i < 4 * draw + 4; ++i, bits >>= 16) {
      y[row * width + i] *=
          static_cast<float>(bits & 0xffff) + 1 <= rate * 65536 ? 0 : 1 / (1 - rate);
    }
  }

  float* y;
  size_t width;
  float rate;
  uint64_t seed;
  uint64_t step;
  size_t first_row;
};

// Grid: [1][values], in place. A dropped unit is zero, like one that the ReLU shut.
struct ReluBackward {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    const float scaled = dy[i] * kept_scale;
    dy[i] = y[i] > 0 ? scaled : 0;
  }

  const float* y;
  float kept_scale;
  float* dy;
};

// Grid: [1][values]. out = a * b + c, where null stands for 0 in a and c, and for 1 in b.
struct MultiplyAdd {
  PSCTL_PORTABLE void operator()(size_t /*row*/, size_t i) const {
    out[i] = (a ? a[i] : 0) * (b ? b[i] : 1) + (c ? c[i] : 0);
  }

  const float* a;
  const float* b;
  const float* c;
  float* out;
};

// Grid: [rows][columns] of a block. Each matrix has its own width.
struct CopyBlock {
  PSCTL_PORTABLE void operator()(size_t row, size_t column) const {
    to[row * to_width + column] = from[row * from_width + column];
  }

  const float* from;
  size_t from_width;
  float* to;
  size_t to_width;
};

// Grid: [rows][1]. y += scale * x, where a null scale stands for 1.
struct AddScaled {
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/) const {
    y[row] += (scale ? *scale : 1) * x[row];
  }

  const float* x;
  const float* scale;
  float* y;
};

// Grid: [rows][1]. The gradient of the objective with respect to the outputs.
struct LossGradients {
  PSCTL_PORTABLE void operator()(size_t row, size_t /*column*/) const {
    const size_t first = row * loss.head_count;
    loss.Logits(outputs + first, loss.training_shift, logits + first);
    loss.Gradients(targets + row * target_width, outputs + first, logits + first,
                   gradients + first);
  }

  RowLoss loss;
  const float* targets;
  size_t target_width;
  const float* outputs;
  float* logits;
  float* gradients;
};

// Grid: [pieces][1 + dim] of one table. A piece is some of the ids that have one key. Sums what
// they get of the input's gradient, and of that of the linear and pair terms.
struct Unpool {
  PSCTL_PORTABLE void operator()(size_t piece, size_t j) const {
    float sum = 0;
    for (size_t i = begins[piece]; i < begins[piece + 1]; ++i) {
      const size_t id = ids[i];
      const uint32_t row = batch.cells[id] / static_cast<uint32_t>(batch.slot_count);
      const Slot& slot = batch.slots[batch.cells[id] - row * batch.slot_count];
      const float factor = batch.factors[id];
      float gradient = dinput ? dinput[row * input_width + slot.scalar_column + j] : 0;
      if (dterms && j == 0) gradient += dterms[row];
      if (vector_sums && j > 0) {
        const float own = factor * batch.RowOf(slot, id)[slot.count_columns + j];
        gradient += dterms[row] * (vector_sums[row * slot.dim + j - 1] - own);
      }
      sum += factor * gradient;
    }
    pieces[piece * width + j] = sum;
  }

  Batch batch;
  const uint32_t* ids;
  const uint32_t* begins;  // [pieces + 1], in `ids`.
  const float* dinput;     // These three may be null.
  const float* dterms;
  const float* vector_sums;
  size_t input_width;
  size_t width;
  float* pieces;
};

using Any = std::variant<WeighIds, Pool, SumPairs, AddColumns, MeasureColumns, Normalize,
                         SumColumns, SumPieces<float>, SumPieces<double>, AddBias, Drop,
                         ReluBackward, MultiplyAdd, CopyBlock, AddScaled, LossGradients, Unpool>;

struct Grid {
  size_t rows;
  size_t columns;
};

// What each of a GPU's threads does. It takes every so many cells, so any grid fits a launch.
template <typename Body>
PSCTL_PORTABLE void RunShare(const Body& body, Grid grid, size_t thread, size_t threads) {
  for (size_t cell = thread; cell < grid.rows * grid.columns; cell += threads) {
    body(cell / grid.columns, cell % grid.columns);
  }
}

}  // namespace psctl::kernel
