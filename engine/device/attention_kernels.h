// The kernels of attention. kernels.h says what all kernels share.
#pragma once

#include "engine/device/item_kernels.h"

namespace psctl::kernel {

// Scaled dot-product attention among each example's items. Every matrix is [items][heads][dim]. A
// team takes one item and head, and goes through the example's items a tile at a time. The weights
// of pairs are computed again wherever they are needed, so memory grows only with the number of
// items.
struct Attention {
  PSCTL_PORTABLE size_t At(size_t item, size_t head) const { return (item * heads + head) * dim; }
  PSCTL_PORTABLE size_t Begin(size_t item) const { return items.begins[items.examples[item]]; }
  PSCTL_PORTABLE size_t End(size_t item) const { return items.begins[items.examples[item] + 1]; }

  // The rows of `matrix` for the tile of items that begins at `first`.
  PSCTL_PORTABLE StridedRows TileOf(const float* matrix, size_t first, size_t head) const {
    const size_t rest = End(first) - first;
    return {matrix + At(first, head), rest < kWarpThreads ? rest : kWarpThreads, heads * dim, dim};
  }

  PSCTL_PORTABLE float Dot(const float* a, const float* b) const {
    return OneThread().Sum(dim, [=](size_t d) { return a[d] * b[d]; });
  }

  PSCTL_PORTABLE float Score(size_t query, size_t key, size_t head) const {
    return scale * Dot(queries + At(query, head), keys + At(key, head));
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

// Grid: [items][heads], of teams. Fills y and log_totals. The sums are rescaled whenever a tile has
// a larger score, so that one pass is enough.
struct Attend {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t query, size_t head, Team team = {}) const {
    float* sum = y + of.At(query, head);
    team.ForEach(of.dim, [&](size_t d) { sum[d] = 0; });
    typename Team::Tile weights = {};
    float largest = -INFINITY;
    float total = 0;
    for (size_t first = of.Begin(query); first < of.End(query); first += kWarpThreads) {
      const StridedRows values = of.TileOf(of.values, first, head);
      const float earlier = largest;
      largest = team.Max(values.count,
                         [&](size_t j) { return weights[j] = of.Score(query, first + j, head); });
      largest = largest > earlier ? largest : earlier;
      const float kept = total == 0 ? 0 : std::exp(earlier - largest);
      team.ForEach(values.count, [&](size_t j) { weights[j] = SoftmaxExp(weights[j] - largest); });
      total = kept * total + team.Sum(values.count, [&](size_t j) { return weights[j]; });
      team.AddRows(weights, values, kept, sum);
    }
    team.ForEach(of.dim, [&](size_t d) { sum[d] /= total; });
    team.Once([&] { of.log_totals[query * of.heads + head] = largest + std::log(total); });
  }

  Attention of;
  float* y;
};

// Grid: [items][heads], of teams. The first half of Attend's backward pass. It also fills `means`,
// which is [items][heads], with the dot products of y and dy.
struct QueryGradient {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t query, size_t head, Team team = {}) const {
    const size_t at = of.At(query, head);
    const float log_total = of.log_totals[query * of.heads + head];
    const float mean = team.Sum(of.dim, [&](size_t d) { return dy[at + d] * y[at + d]; });
    team.Once([&] { means[query * of.heads + head] = mean; });
    team.ForEach(of.dim, [&](size_t d) { dqueries[at + d] = 0; });
    typename Team::Tile factors = {};
    for (size_t first = of.Begin(query); first < of.End(query); first += kWarpThreads) {
      const StridedRows keys = of.TileOf(of.keys, first, head);
      team.ForEach(keys.count, [&](size_t j) { factors[j] = of.Score(query, first + j, head); });
      team.ForEach(keys.count, [&](size_t j) { factors[j] = SoftmaxExp(factors[j] - log_total); });
      team.ForEach(keys.count, [&](size_t j) {
        factors[j] *= of.scale * (of.Dot(dy + at, of.values + of.At(first + j, head)) - mean);
      });
      team.AddRows(factors, keys, 1, dqueries + at);
    }
  }

  Attention of;
  const float* y;
  const float* dy;
  float* means;
  float* dqueries;
};

// Grid: [items][heads], of teams. The second half.
struct KeyAndValueGradients {
  template <typename Team = OneThread>
  PSCTL_PORTABLE void operator()(size_t key, size_t head, Team team = {}) const {
    const size_t at = of.At(key, head);
    team.ForEach(of.dim, [&](size_t d) { dkeys[at + d] = dvalues[at + d] = 0; });
    typename Team::Tile factors = {};
    for (size_t first = of.Begin(key); first < of.End(key); first += kWarpThreads) {
      const StridedRows queries = of.TileOf(of.queries, first, head);
      team.ForEach(queries.count, [&](size_t j) {
        factors[j] = of.Score(first + j, key, head) - of.log_totals[(first + j) * of.heads + head];
      });
      team.ForEach(queries.count, [&](size_t j) { factors[j] = SoftmaxExp(factors[j]); });
      team.AddRows(factors, of.TileOf(dy, first, head), 1, dvalues + at);
      team.ForEach(queries.count, [&](size_t j) {
        factors[j] *= of.scale * (of.Dot(dy + of.At(first + j, head), of.values + at) -
                                  means[(first + j) * of.heads + head]);
      });
      team.AddRows(factors, queries, 1, dkeys + at);
    }
  }

  Attention of;
  const float* dy;
  const float* means;
  float* dkeys;
  float* dvalues;
};

}  // namespace psctl::kernel
