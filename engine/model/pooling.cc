#include "engine/model/pooling.h"

#include <algorithm>
#include <cmath>

#include "engine/base/cpu.h"
#include "engine/model/slot_view.h"

namespace psctl {
namespace {

// Rows are visited in tiles, so that the part of the input being filled stays in cache while each
// slot's settings stay in registers.
constexpr size_t kTileRows = 16;

// A matrix's columns from some column on.
template <typename T>
struct Columns {
  T* __restrict data;
  size_t stride;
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

PSCTL_VECTORIZED void PoolSlot(SlotView slot, size_t first, size_t count, size_t width,
                               Columns<const float> pulled, Columns<float> input) {
  WithWidth(
      width, [&](auto columns) __attribute__((always_inline)) {
        for (size_t row = first; row < first + count; ++row) {
          slot.ForEachKey(
              row, [&](size_t number, float factor) __attribute__((always_inline)) {
                AddScaled(factor, pulled.data + number * pulled.stride, columns,
                          input.data + row * input.stride);
              });
        }
      });
}

PSCTL_VECTORIZED void UnpoolSlot(SlotView slot, size_t first, size_t count, size_t width,
                                 Columns<const float> input, float* gradients) {
  WithWidth(
      width, [&](auto columns) __attribute__((always_inline)) {
        for (size_t row = first; row < first + count; ++row) {
          slot.ForEachKey(
              row, [&](size_t number, float factor) __attribute__((always_inline)) {
                AddScaled(factor, input.data + row * input.stride, columns,
                          gradients + number * columns);
              });
        }
      });
}

// Shows become ln(1 + shows), and each other count the logarithm of its rate.
void TransformCounts(size_t columns, float* counts) {
  counts[0] = std::log(1 + counts[0]);
  for (size_t i = 1; i < columns; ++i) counts[i] = std::log(1 + counts[i]) - counts[0];
}

}  // namespace

void Pool(const Job& job, const Phase& phase, const NetShape& shape, const Step& step,
          float* input) {
  const Rows& batch = step.batch;
  const size_t stride = shape.input_width;
  for (size_t first = 0; first < batch.count; first += kTileRows) {
    const size_t count = std::min(kTileRows, batch.count - first);
    std::fill_n(input + first * stride, count * stride, 0.0F);
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      const TableSpec& table = job.tables[job.slots[slot].table];
      const std::vector<float>& pulled = step.tables[job.slots[slot].table].rows;
      if (pulled.empty()) continue;
      const SlotView view(job, step, slot);
      PoolSlot(view, first, count, table.weight_width(),
               {&pulled[table.count_columns], table.pull_width()},
               {input + shape.scalar_columns[slot], stride});
      if (!phase.counts || table.count_columns == 0) continue;
      float* counts = input + shape.slot_offsets[slot];
      PoolSlot(view.Unweighted(), first, count, table.count_columns,
               {pulled.data(), table.pull_width()}, {counts, stride});
      for (size_t row = first; row < first + count; ++row) {
        TransformCounts(table.count_columns, counts + row * stride);
      }
    }
    for (size_t row = first; row < first + count; ++row) {
      std::copy_n(batch.dense.data() + row * batch.dense_width, batch.dense_width,
                  input + row * stride + shape.dense_offset);
    }
  }
}

void Unpool(const Job& job, const Phase& phase, const NetShape& shape, const float* input_gradient,
            Step* step) {
  for (size_t index = 0; index < job.tables.size(); ++index) {
    if (phase.pushes[index] == Phase::Push::kNone) continue;
    TableStep& table = step->tables[index];
    table.gradients.assign(table.keys().size() * job.tables[index].weight_width(), 0);
  }
  if (input_gradient == nullptr) return;
  for (size_t first = 0; first < step->batch.count; first += kTileRows) {
    const size_t count = std::min(kTileRows, step->batch.count - first);
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      const size_t index = job.slots[slot].table;
      if (phase.pushes[index] == Phase::Push::kNone) continue;
      UnpoolSlot(SlotView(job, *step, slot), first, count, job.tables[index].weight_width(),
                 {input_gradient + shape.scalar_columns[slot], shape.input_width},
                 step->tables[index].gradients.data());
    }
  }
}

}  // namespace psctl
