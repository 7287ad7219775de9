#include "engine/batch/step.h"

#include <algorithm>
#include <cmath>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

// Returns the identity element of a merge operation.
double Neutral(uint32_t merge) {
  if (merge == PSCTL_MERGE_SUM) return 0;
  return merge == PSCTL_MERGE_MIN ? HUGE_VAL : -HUGE_VAL;
}

// Divides the factors by the sum of their absolute values, for mean pooling.
void TurnIntoMean(std::span<float> factors) {
  float total = 0;
  for (const float factor : factors) total += std::abs(factor);
  const float scale = total > 1e-30F ? 1 / total : 0;
  for (float& factor : factors) factor *= scale;
}

void FindSlotsAndFactors(const Job& job, Step* step) {
  const Rows& batch = step->batch;
  if (batch.weighted) {
    step->key_factors = batch.key_weights;
  } else if (std::ranges::count(job.slots, Slot::Pooling::kMean, &Slot::pooling) > 0) {
    step->key_factors.assign(batch.keys.size(), 1);
  } else {
    step->key_factors.resize(batch.keys.size(), 1);  // Earlier steps have left only ones.
  }
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    for (size_t row = 0; job.slots[slot].pooling == Slot::Pooling::kMean && row < batch.count;
         ++row) {
      TurnIntoMean(std::span(step->key_factors)
                       .subspan(batch.KeysBegin(row, slot), batch.Keys(row, slot).size()));
    }
  }
  // To avoid a branch, an empty slot also writes an entry. The next key's slot overwrites that
  // entry, or it lands in the spare element at the end.
  step->key_slots.resize(batch.keys.size() + 1);
  uint32_t* slots = step->key_slots.data();
  const uint32_t* offset = batch.offsets.data();
  const size_t slot_count = batch.slot_count;
  for (size_t row = 0; row < batch.count; ++row) {
    for (uint32_t slot = 0; slot < slot_count; ++slot, ++offset) {
      const size_t begin = offset[0];
      const size_t end = offset[1];
      slots[begin] = slot;
      if (end > begin + 1) [[unlikely]] {
        std::fill(slots + begin, slots + end, slot);
      }
    }
  }
}

}  // namespace

Step::Step(const Job& job) : batch(job), tables(job.tables.size()) {
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    std::vector<TableStep::SlotRange>& slot_ranges = tables[job.slots[slot].table].slot_ranges;
    if (slot_ranges.empty() || slot_ranges.back().end_slot != slot) {
      slot_ranges.push_back({slot, slot});
    }
    ++slot_ranges.back().end_slot;
  }
}

void Step::NumberKeys(const Job& job) {
  FindSlotsAndFactors(job, this);
  key_numbers.resize(batch.keys.size());
  for (size_t index = 0; index < tables.size(); ++index) {
    TableStep& table = tables[index];
    const auto for_each_run = [&](auto visit) {
      if (tables.size() == 1) return visit(0, batch.keys.size());
      for (size_t row = 0; row < batch.count; ++row) {
        for (const auto [first_slot, end_slot] : table.slot_ranges) {
          visit(batch.KeysBegin(row, first_slot), batch.KeysBegin(row, end_slot));
        }
      }
    };
    size_t most = 0;
    for_each_run([&](size_t begin, size_t end) { most += end - begin; });
    table.numbering.Reset(most);
    for_each_run([&](size_t begin, size_t end) {
      table.numbering.AddAll(std::span(batch.keys).subspan(begin, end - begin),
                             key_numbers.data() + begin);
    });
    // Records each key's first slot without a branch. Every occurrence writes its slot to the entry
    // of the next unseen key, and that key's first occurrence is the last to write there.
    table.features.resize(table.keys().size() + 1);
    size_t next = 0;
    ForEachUse(index, 0, batch.count, [&, features = table.features.data()](const Use& use) {
      features[next] = static_cast<uint32_t>(use.slot);
      next = std::max(next, use.number + 1);
    });
    table.features.pop_back();
    table.rows.resize(table.keys().size() * job.tables[index].pull_width());
  }
}

void Step::MergeInputs(const Job& job, const Phase& phase) {
  for (size_t index = 0; index < tables.size(); ++index) {
    if (phase.pushes[index] == Phase::Push::kNone) continue;
    const TableSpec& spec = job.tables[index];
    const size_t width = spec.input_targets.size();
    std::vector<double>& merged = tables[index].inputs;
    merged.resize(tables[index].keys().size() * width);
    for (size_t input = 0; input < width; ++input) {
      const uint32_t merge = spec.accessor->layout().inputs[input].merge;
      const std::optional<size_t> target = spec.input_targets[input];
      for (size_t i = input; i < merged.size(); i += width) merged[i] = Neutral(merge);
      for (size_t row = 0; row < batch.count; ++row) {
        const double value = target ? batch.ExactTarget(row, *target) : 1;
        if (value == Neutral(merge)) continue;
        const auto merge_by = [&, sums = merged.data() + input](auto rule) {
          ForEachUse(index, row, row + 1, [=](const Use& use) {
            sums[use.number * width] = MergeInput(rule, sums[use.number * width], value);
          });
        };
        // Nearly all inputs are sums, so those get a loop without tests.
        constexpr std::integral_constant<uint32_t, PSCTL_MERGE_SUM> kSum;
        merge == kSum ? merge_by(kSum) : merge_by(merge);
      }
    }
  }
}

void DenseValues::Add(const DenseValues& other) {
  AddTo(other.weights, weights.data());
  for (size_t i = 0; i < norm_stats.size(); ++i) norm_stats[i] += other.norm_stats[i];
}

}  // namespace psctl
