#include "engine/model/pooling.h"

#include <algorithm>
#include <cmath>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

// Rows are visited in tiles, so that the part of the input being filled stays in cache.
constexpr size_t kTileRows = 16;

// Some rows of a step, and some columns of each slot of one table in a net's input.
template <typename T>
struct Tile {
  T* At(const Step::Use& use) const { return input + use.row * stride + columns[use.slot]; }

  size_t table;
  size_t first;
  size_t end;
  T* input;
  size_t stride;
  const size_t* columns;  // The first of each slot.
  size_t width;
};

// Calls body(width), with a constant if it is small. A loop of that length is then a few vector
// instructions, in place of a test for every way in which it might end.
template <size_t kWidth = 17, typename Body>
[[gnu::always_inline]] inline void WithWidth(size_t width, Body body) {
  if constexpr (kWidth == 0) {
    body(width);
  } else if (width == kWidth) {
    body(std::integral_constant<size_t, kWidth>());
  } else {
    WithWidth<kWidth - 1>(width, body);
  }
}

[[gnu::always_inline]] inline void AddScaled(float factor, const float* __restrict from, auto width,
                                             float* __restrict to) {
  for (size_t j = 0; j < width; ++j) to[j] += factor * from[j];
}

// `pulled` is the first key's first column of those that the tile has.
PSCTL_VECTORIZED void PoolTile(const Step& step, Tile<float> tile, const float* pulled,
                               size_t pull_width, bool with_factors) {
  WithWidth(
      tile.width, [&](auto width) __attribute__((always_inline)) {
        step.ForEachUse(
            tile.table, tile.first,
            tile.end, [=](const Step::Use& use) __attribute__((always_inline)) {
              AddScaled(with_factors ? use.factor : 1, pulled + use.number * pull_width, width,
                        tile.At(use));
            });
      });
}

PSCTL_VECTORIZED void UnpoolTile(const Step& step, Tile<const float> tile, float* gradients) {
  WithWidth(
      tile.width, [&](auto width) __attribute__((always_inline)) {
        step.ForEachUse(
            tile.table, tile.first,
            tile.end, [=](const Step::Use& use) __attribute__((always_inline)) {
              AddScaled(use.factor, tile.At(use), width, gradients + use.number * width);
            });
      });
}

// Sums become means if the slot wants that. Shows then become ln(1 + shows), and each other count
// the logarithm of its rate.
void TransformCounts(const Job& job, const Rows& batch, const Tile<float>& tile) {
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    if (job.slots[slot].table != tile.table) continue;
    const bool mean = job.slots[slot].pooling == Slot::Pooling::kMean;
    for (size_t row = tile.first; row < tile.end; ++row) {
      float* counts = tile.At({row, slot, 0, 0});
      const size_t keys = mean ? batch.Keys(row, slot).size() : 1;
      const float scale = keys > 1 ? 1 / static_cast<float>(keys) : 1;
      counts[0] = std::log(1 + scale * counts[0]);
      for (size_t i = 1; i < tile.width; ++i) {
        counts[i] = std::log(1 + scale * counts[i]) - counts[0];
      }
    }
  }
}

}  // namespace

void Pool(const Job& job, const Phase& phase, const NetShape& shape, const Step& step,
          float* input) {
  const Rows& batch = step.batch;
  const size_t stride = shape.input_width;
  for (size_t first = 0; first < batch.count; first += kTileRows) {
    const size_t end = std::min(first + kTileRows, batch.count);
    std::fill(input + first * stride, input + end * stride, 0.0F);
    for (size_t index = 0; index < job.tables.size(); ++index) {
      const TableSpec& table = job.tables[index];
      const std::vector<float>& pulled = step.tables[index].rows;
      if (pulled.empty()) continue;
      Tile<float> tile = {
          index, first, end, input, stride, shape.scalar_columns.data(), table.weight_width()};
      PoolTile(step, tile, &pulled[table.count_columns], table.pull_width(), true);
      if (!phase.counts || table.count_columns == 0) continue;
      tile.columns = shape.slot_offsets.data();
      tile.width = table.count_columns;
      PoolTile(step, tile, pulled.data(), table.pull_width(), false);
      TransformCounts(job, batch, tile);
    }
    for (size_t row = first; row < end; ++row) {
      std::copy_n(batch.dense.data() + row * batch.dense_width, batch.dense_width,
                  input + row * stride + shape.dense_offset);
    }
  }
}

void Unpool(const Job& job, const Phase& phase, const NetShape& shape, const float* input_gradient,
            Step* step) {
  for (size_t index = 0; index < job.tables.size(); ++index) {
    if (phase.pushes[index] == Phase::Push::kNone) continue;
    const size_t width = job.tables[index].weight_width();
    std::vector<float>& gradients = step->tables[index].gradients;
    gradients.assign(step->tables[index].keys().size() * width, 0);
    if (input_gradient == nullptr) continue;
    UnpoolTile(*step,
               {index, 0, step->batch.count, input_gradient, shape.input_width,
                shape.scalar_columns.data(), width},
               gradients.data());
  }
}

}  // namespace psctl
