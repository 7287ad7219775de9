// The kernels that work on a batch's ids and their rows. kernels.h says what all kernels share.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "engine/device/portable.h"

namespace psctl::kernel {

struct Slot {
  size_t rows_offset;  // Where this slot's table begins in Batch::pulled.
  size_t pull_width;
  size_t count_columns;
  bool mean;
};

// A batch's ids, with the rows that were pulled for them. A cell is one slot of one row.
struct Batch {
  PSCTL_PORTABLE const float* RowOf(const Slot& slot, size_t id) const {
    return pulled + slot.rows_offset + numbers[id] * slot.pull_width;
  }

  const Slot* slots;
  size_t slot_count;
  const uint32_t* offsets;  // [cells + 1]: where each cell's ids begin.
  const uint32_t* numbers;  // [ids]: each id's index among its table's distinct keys.
  const float* pulled;
  float* factors;   // [ids]: each id's weight in the pooled value.
  uint32_t* cells;  // [ids]: the cell that each id belongs to.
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

// Grid: [rows][the slots' columns of the input]. Pools each slot's rows. Counts get the CVM
// transform: log(1 + count), from which every count but the first subtracts the first's value.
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
    const size_t which = column + slot.count_columns - scalar_columns[slot_of_column[column]];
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
  // [slots]: the input column of each slot's scalar, which lies between its counts and its vector.
  const size_t* scalar_columns;
  float* input;
  size_t width;
};

// Grid: [rows][dim]. The pairwise term of a factorization machine. `sums` gets the sum of the
// chosen slots' vectors, and `pairs` each dimension's contribution to the sum of all pairwise dot
// products.
struct SumPairs {
  PSCTL_PORTABLE void operator()(size_t row, size_t d) const {
    float sum = 0;
    float squares = 0;
    for (size_t s = 0, cell = row * batch.slot_count; s < batch.slot_count; ++s, ++cell) {
      const Slot& slot = batch.slots[s];
      for (size_t id = batch.offsets[cell]; is_chosen[s] && id < batch.offsets[cell + 1]; ++id) {
        const float value = batch.factors[id] * batch.RowOf(slot, id)[slot.count_columns + 1 + d];
        sum += value;
        squares += value * value;
      }
    }
    sums[row * dim + d] = sum;
    pairs[row * dim + d] = (sum * sum - squares) / 2;
  }

  Batch batch;
  const char* is_chosen;  // For each slot.
  size_t dim;
  float* sums;
  float* pairs;
};

// One table's ids, sorted by key and cut into pieces that each have one key. A kernel with the grid
// [pieces][width] sums each piece's gradient, and AddKeyPieces then adds up each key's pieces.
struct KeyPieces {
  // Writes element j of a piece's gradient. gradient(id, row, slot) returns the gradient with
  // respect to that id's pooled value.
  template <typename Gradient>
  PSCTL_PORTABLE void Sum(size_t piece, size_t j, const Gradient& gradient) const {
    float sum = 0;
    for (size_t i = begins[piece]; i < begins[piece + 1]; ++i) {
      const size_t id = ids[i];
      const uint32_t row = batch.cells[id] / static_cast<uint32_t>(batch.slot_count);
      sum += batch.factors[id] * gradient(id, row, batch.cells[id] - row * batch.slot_count);
    }
    sums[piece * width + j] = sum;
  }

  Batch batch;
  const uint32_t* ids;
  const uint32_t* begins;  // [pieces + 1], in `ids`.
  size_t width;            // 1 + dim: the scalar, and then the vector.
  float* sums;
};

// The backward pass of Pool.
struct Unpool {
  PSCTL_PORTABLE void operator()(size_t piece, size_t j) const {
    pieces.Sum(piece, j, [&](size_t /*id*/, size_t row, size_t slot) {
      return dinput[row * input_width + scalar_columns[slot] + j];
    });
  }

  KeyPieces pieces;
  const size_t* scalar_columns;
  const float* dinput;
  size_t input_width;
};

// The backward pass of SumPairs. Each vector is paired with the sum of all the others.
struct UnpoolPairs {
  PSCTL_PORTABLE void operator()(size_t piece, size_t j) const {
    pieces.Sum(piece, j, [&](size_t id, size_t row, size_t s) {
      if (j == 0 || !is_chosen[s]) return 0.0F;
      const Slot& slot = pieces.batch.slots[s];
      const float own =
          pieces.batch.factors[id] * pieces.batch.RowOf(slot, id)[slot.count_columns + j];
      return dy[row] * (vector_sums[row * (pieces.width - 1) + j - 1] - own);
    });
  }

  KeyPieces pieces;
  const char* is_chosen;
  const float* vector_sums;
  const float* dy;
};

// Grid: [keys][width]. Key i has the pieces from begins[i] to begins[i + 1].
struct AddKeyPieces {
  PSCTL_PORTABLE void operator()(size_t key, size_t j) const {
    float sum = 0;
    for (size_t piece = begins[key]; piece < begins[key + 1]; ++piece) {
      sum += pieces[piece * width + j];
    }
    gradients[key * width + j] += sum;
  }

  const float* pieces;
  size_t width;
  const uint32_t* begins;
  float* gradients;
};

}  // namespace psctl::kernel
