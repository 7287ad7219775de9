// The kernels that work across the items of each example. kernels.h says what all kernels share.
#pragma once

#include <bit>
#include <initializer_list>

#include "engine/device/exponentials.h"
#include "engine/device/id_kernels.h"
#include "engine/device/team.h"

namespace psctl::kernel {

// The rows of a value that has one for each item.
struct Items {
  // How many items of its example come after this one.
  PSCTL_PORTABLE size_t AgeOf(size_t item) const { return begins[examples[item] + 1] - 1 - item; }

  const uint32_t* begins = nullptr;    // [examples + 1]: each example's first row.
  const uint32_t* examples = nullptr;  // [items]: the example that each row belongs to.
};

PSCTL_PORTABLE float SoftmaxExp(float x) {
#ifdef __CUDA_ARCH__
  return std::exp(x);
#else
  return FastExp(x);
#endif
}

// Grid: [items][the slot's dim]. Copies the vector of each id of one list into y, which is `width`
// wide.
struct GatherList {
  PSCTL_PORTABLE void operator()(size_t item, size_t d) const {
    const size_t example = items.examples[item];
    const size_t id =
        batch.offsets[example * batch.slot_count + slot] + item - items.begins[example];
    y[item * width + d] =
        batch.RowOf(batch.slots[slot], id)[batch.slots[slot].count_columns + 1 + d];
  }

  Batch batch;
  Items items;
  size_t slot;
  float* y;
  size_t width;
};

// The backward pass of GatherList, for all lists of a sequence.
struct ScatterLists {
  PSCTL_PORTABLE void operator()(size_t piece, size_t j) const {
    const Batch& batch = pieces.batch;
    float sum = 0;
    for (size_t i = pieces.begins[piece]; j > 0 && i < pieces.begins[piece + 1]; ++i) {
      const size_t id = pieces.ids[i];
      const size_t cell = batch.cells[id];
      const size_t slot = cell % batch.slot_count;
      if (slot < first_slot || slot >= first_slot + lists) continue;
      const size_t item = items.begins[cell / batch.slot_count] + id - batch.offsets[cell];
      sum += dy[item * width + first_columns[slot - first_slot] + j - 1];
    }
    pieces.sums[piece * pieces.width + j] = sum;
  }

  KeyPieces pieces;
  Items items;
  size_t first_slot;
  size_t lists;
  const size_t* first_columns;  // For each list, where its vector begins in a row of dy.
  const float* dy;
  size_t width;
};

// Grid: [items][width]. Each item gets its example's row of x, times the item's weight.
struct RepeatForItems {
  PSCTL_PORTABLE void operator()(size_t item, size_t column) const {
    y[item * width + column] =
        (weights ? weights[item] : 1) * x[items.examples[item] * width + column];
  }

  Items items;
  const float* x;
  size_t width;
  const float* weights;  // Null means that every weight is 1.
  float* y;
};

// Grid: [examples][width]. The weighted sum of each example's items.
struct SumItems {
  PSCTL_PORTABLE void operator()(size_t example, size_t column) const {
    float sum = 0;
    for (size_t item = items.begins[example]; item < items.begins[example + 1]; ++item) {
      sum += (weights ? weights[item] : 1) * x[item * width + column];
    }
    y[example * width + column] = sum;
  }

  Items items;
  const float* x;
  size_t width;
  const float* weights;  // Null means that every weight is 1.
  float* y;
};

// Grid: [examples][1], of teams. The softmax of the scores of each example's items.
struct SoftmaxOfItems {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t example, size_t /*column*/, Team team = {}) const {
    const size_t count = items.begins[example + 1] - items.begins[example];
    const float* from = scores + items.begins[example];
    float* to = weights + items.begins[example];
    const float largest = team.Max(count, [=](size_t i) { return from[i]; });
    team.ForEach(count, [=](size_t i) { to[i] = SoftmaxExp(from[i] - largest); });
    const float total = team.Sum(count, [=](size_t i) { return to[i]; });
    team.ForEach(count, [=](size_t i) { to[i] /= total; });
  }

  Items items;
  const float* scores;
  float* weights;
};

// Grid: [items][1], of teams. The gradient of the scores, if y is the sum of x weighted by their
// softmax.
struct ScoreGradient {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t item, size_t /*column*/, Team team = {}) const {
    const float* row = x + item * width;
    const float* mean = y + items.examples[item] * width;
    const float* gradient = dy + items.examples[item] * width;
    const float sum = team.Sum(width, [=](size_t i) { return gradient[i] * (row[i] - mean[i]); });
    team.Once([&] { dscores[item] = weights[item] * sum; });
  }

  Items items;
  const float* weights;
  const float* x;
  const float* y;
  const float* dy;
  size_t width;
  float* dscores;
};

// Grid: [items][width]. Adds the row of positions[count][width] for each item's age. The last row
// also serves all older items.
struct AddPositions {
  PSCTL_PORTABLE void operator()(size_t item, size_t column) const {
    const size_t age = items.AgeOf(item);
    y[item * width + column] =
        x[item * width + column] + positions[(age < count ? age : count - 1) * width + column];
  }

  Items items;
  const float* x;
  size_t width;
  const float* positions;
  size_t count;
  float* y;
};

// Grid: [count][width], of teams. The gradient of AddPositions' positions.
struct SumByPosition {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t position, size_t column, Team team = {}) const {
    const float total = team.Sum(examples, [&](size_t example) {
      const size_t end = items.begins[example + 1];
      const size_t length = end - items.begins[example];
      float sum = 0;
      for (size_t age = position; age < length && (age == position || position == count - 1);
           ++age) {
        sum += dy[(end - 1 - age) * width + column];
      }
      return sum;
    });
    team.Once([&] { dpositions[position * width + column] = total; });
  }

  Items items;
  size_t examples;
  const float* dy;
  size_t width;
  size_t count;
  float* dpositions;
};

}  // namespace psctl::kernel
