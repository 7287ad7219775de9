#include "engine/model/pooling.h"

#include <algorithm>
#include <cmath>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

// Rows are visited in tiles, so that the part of the input being filled stays in cache while each
// slot's settings stay in registers.
constexpr size_t kTileRows = 16;

// One slot of a batch, and its columns in the input.
struct SlotView {
  const uint32_t* offsets;  // Of the slot's keys in the first row.
  size_t offset_stride;
  const uint32_t* key_numbers;
  bool mean;
  size_t input_stride;
  size_t width;
};

SlotView ViewOf(const Job& job, const NetShape& shape, const Step& step, size_t slot, size_t row,
                size_t width) {
  return {&step.batch.offsets[row * job.slots.size() + slot],
          job.slots.size(),
          step.key_numbers.data(),
          job.slots[slot].pooling == Slot::Pooling::kMean,
          shape.input_width,
          width};
}

PSCTL_VECTORIZED void PoolSlot(SlotView slot, size_t count, const float* __restrict pulled,
                               size_t pulled_stride, float* __restrict out) {
  for (; count > 0; --count, slot.offsets += slot.offset_stride, out += slot.input_stride) {
    const size_t begin = slot.offsets[0];
    const size_t end = slot.offsets[1];
    const float factor = slot.mean && end > begin ? 1 / static_cast<float>(end - begin) : 1;
    for (size_t i = begin; i < end; ++i) {
      const float* row = pulled + slot.key_numbers[i] * pulled_stride;
      for (size_t j = 0; j < slot.width; ++j) out[j] += factor * row[j];
    }
  }
}

PSCTL_VECTORIZED void UnpoolSlot(SlotView slot, size_t count, const float* __restrict from,
                                 float* __restrict gradients) {
  for (; count > 0; --count, slot.offsets += slot.offset_stride, from += slot.input_stride) {
    const size_t begin = slot.offsets[0];
    const size_t end = slot.offsets[1];
    const float factor = slot.mean && end > begin ? 1 / static_cast<float>(end - begin) : 1;
    for (size_t i = begin; i < end; ++i) {
      float* sum = gradients + slot.key_numbers[i] * slot.width;
      for (size_t j = 0; j < slot.width; ++j) sum[j] += factor * from[j];
    }
  }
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
  for (size_t first = 0; first < batch.count; first += kTileRows) {
    const size_t count = std::min(kTileRows, batch.count - first);
    float* tile = input + first * shape.input_width;
    std::fill_n(tile, count * shape.input_width, 0.0F);
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      const TableSpec& table = job.tables[job.slots[slot].table];
      const std::vector<float>& pulled = step.tables[job.slots[slot].table].rows;
      if (pulled.empty()) continue;
      const size_t hidden = phase.counts ? 0 : table.count_columns;
      float* out = tile + shape.slot_offsets[slot];
      PoolSlot(ViewOf(job, shape, step, slot, first, table.pull_width() - hidden), count,
               &pulled[hidden], table.pull_width(), out);
      for (size_t row = 0; row < count && hidden < table.count_columns; ++row) {
        TransformCounts(table.count_columns, out + row * shape.input_width);
      }
    }
    for (size_t row = 0; row < count; ++row) {
      std::copy_n(batch.dense.data() + (first + row) * batch.dense_width, batch.dense_width,
                  tile + row * shape.input_width + shape.dense_offset);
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
  for (size_t first = 0; first < step->batch.count; first += kTileRows) {
    const size_t count = std::min(kTileRows, step->batch.count - first);
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      const size_t index = job.slots[slot].table;
      if (phase.pushes[index] == Phase::Push::kNone) continue;
      const TableSpec& table = job.tables[index];
      const size_t column = shape.slot_offsets[slot] + (phase.counts ? table.count_columns : 0);
      UnpoolSlot(ViewOf(job, shape, *step, slot, first, table.weight_width()), count,
                 input_gradient + first * shape.input_width + column,
                 step->tables[index].gradients.data());
    }
  }
}

}  // namespace psctl
