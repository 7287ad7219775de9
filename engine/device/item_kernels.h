// The kernels that work across the items of each example. kernels.h says what all kernels share.
#pragma once

#include "engine/device/id_kernels.h"

namespace psctl::kernel {

// The rows of a value that has one for each item.
struct Items {
  // How many items of its example come after this one.
  PSCTL_PORTABLE size_t AgeOf(size_t item) const { return begins[examples[item] + 1] - 1 - item; }

  const uint32_t* begins = nullptr;    // [examples + 1]: each example's first row.
  const uint32_t* examples = nullptr;  // [items]: the example that each row belongs to.
};

// Eight running sums, in a fixed order, let the compiler use vector instructions.
PSCTL_PORTABLE float DotProduct(const float* a, const float* b, size_t count) {
  float sums[8] = {};  // NOLINT(modernize-avoid-c-arrays): a GPU has no std::array.
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (size_t j = 0; j < 8; ++j) sums[j] += a[i + j] * b[i + j];
  }
  float sum =
      ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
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

// Grid: [examples][1]. The softmax of the scores of each example's items.
struct SoftmaxOfItems {
  PSCTL_PORTABLE void operator()(size_t example, size_t /*column*/) const {
    const size_t begin = items.begins[example];
    const size_t end = items.begins[example + 1];
    float largest = -INFINITY;
    for (size_t i = begin; i < end; ++i) largest = scores[i] > largest ? scores[i] : largest;
    float total = 0;
    for (size_t i = begin; i < end; ++i) total += weights[i] = std::exp(scores[i] - largest);
    for (size_t i = begin; i < end; ++i) weights[i] /= total;
  }

  Items items;
  const float* scores;
  float* weights;
};

// Grid: [items][1]. The gradient of the scores, if y is the sum of x weighted by their softmax.
struct ScoreGradient {
  PSCTL_PORTABLE void operator()(size_t item, size_t /*column*/) const {
    const size_t first = items.examples[item] * width;
    dscores[item] = weights[item] * (DotProduct(dy + first, x + item * width, width) -
                                     DotProduct(dy + first, y + first, width));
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

// Grid: [count][width]. The gradient of AddPositions' positions.
struct SumByPosition {
  PSCTL_PORTABLE void operator()(size_t position, size_t column) const {
    float sum = 0;
    for (size_t example = 0; example < examples; ++example) {
      const size_t end = items.begins[example + 1];
      const size_t length = end - items.begins[example];
      for (size_t age = position; age < length && (age == position || position == count - 1);
           ++age) {
        sum += dy[(end - 1 - age) * width + column];
      }
    }
    dpositions[position * width + column] = sum;
  }

  Items items;
  size_t examples;
  const float* dy;
  size_t width;
  size_t count;
  float* dpositions;
};

// Scaled dot-product attention among each example's items. Every matrix is [items][heads][dim]. The
// weights of pairs are computed again wherever they are needed, so memory grows only with the
// number of items.
struct Attention {
  PSCTL_PORTABLE size_t At(size_t item, size_t head) const { return (item * heads + head) * dim; }
  PSCTL_PORTABLE size_t Begin(size_t item) const { return items.begins[items.examples[item]]; }
  PSCTL_PORTABLE size_t End(size_t item) const { return items.begins[items.examples[item] + 1]; }

  PSCTL_PORTABLE float Score(size_t query, size_t key, size_t head) const {
    return scale * DotProduct(queries + At(query, head), keys + At(key, head), dim);
  }

  PSCTL_PORTABLE float Weight(size_t query, size_t key, size_t head) const {
    return std::exp(Score(query, key, head) - log_totals[query * heads + head]);
  }

  Items items;
  size_t heads;
  size_t dim;
  float scale;
  const float* queries;
  const float* keys;
  const float* values;
  float* log_totals;  // [items][heads]: the logarithm of the softmax's denominator.
};

// Grid: [items][heads]. Fills y and log_totals. The sums are rescaled whenever a larger score
// appears, so that one pass is enough.
struct Attend {
  PSCTL_PORTABLE void operator()(size_t query, size_t head) const {
    float* sum = y + of.At(query, head);
    for (size_t d = 0; d < of.dim; ++d) sum[d] = 0;
    float largest = -INFINITY;
    float total = 0;
    for (size_t key = of.Begin(query); key < of.End(query); ++key) {
      const float score = of.Score(query, key, head);
      const bool is_largest = score > largest;
      const float ratio = std::exp(is_largest ? largest - score : score - largest);
      const float kept = is_largest ? ratio : 1;
      const float weight = is_largest ? 1 : ratio;
      const float* value = of.values + of.At(key, head);
      for (size_t d = 0; d < of.dim; ++d) sum[d] = kept * sum[d] + weight * value[d];
      total = kept * total + weight;
      largest = is_largest ? score : largest;
    }
    for (size_t d = 0; d < of.dim; ++d) sum[d] /= total;
    of.log_totals[query * of.heads + head] = largest + std::log(total);
  }

  Attention of;
  float* y;
};

// Grid: [items][heads]. The first half of Attend's backward pass. It also fills `means`, which is
// [items][heads], with the dot products of y and dy.
struct QueryGradient {
  PSCTL_PORTABLE void operator()(size_t query, size_t head) const {
    const size_t at = of.At(query, head);
    const float mean = means[query * of.heads + head] = DotProduct(dy + at, y + at, of.dim);
    for (size_t d = 0; d < of.dim; ++d) dqueries[at + d] = 0;
    for (size_t key = of.Begin(query); key < of.End(query); ++key) {
      const size_t other = of.At(key, head);
      const float factor = of.scale * of.Weight(query, key, head) *
                           (DotProduct(dy + at, of.values + other, of.dim) - mean);
      for (size_t d = 0; d < of.dim; ++d) dqueries[at + d] += factor * of.keys[other + d];
    }
  }

  Attention of;
  const float* y;
  const float* dy;
  float* means;
  float* dqueries;
};

// Grid: [items][heads]. The second half.
struct KeyAndValueGradients {
  PSCTL_PORTABLE void operator()(size_t key, size_t head) const {
    const size_t at = of.At(key, head);
    for (size_t d = 0; d < of.dim; ++d) dkeys[at + d] = dvalues[at + d] = 0;
    for (size_t query = of.Begin(key); query < of.End(key); ++query) {
      const size_t other = of.At(query, head);
      const float weight = of.Weight(query, key, head);
      const float factor =
          of.scale * weight *
          (DotProduct(dy + other, of.values + at, of.dim) - means[query * of.heads + head]);
      for (size_t d = 0; d < of.dim; ++d) dkeys[at + d] += factor * of.queries[other + d];
      for (size_t d = 0; d < of.dim; ++d) dvalues[at + d] += weight * dy[other + d];
    }
  }

  Attention of;
  const float* dy;
  const float* means;
  float* dkeys;
  float* dvalues;
};

}  // namespace psctl::kernel
