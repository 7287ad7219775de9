#include "engine/model/step.h"

#include <cmath>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

// What leaves a value as it is when merged with it.
double Neutral(uint32_t merge) {
  if (merge == PSCTL_MERGE_SUM) return 0;
  return merge == PSCTL_MERGE_MIN ? HUGE_VAL : -HUGE_VAL;
}

}  // namespace

void Step::NumberKeys(const Job& job) {
  for (size_t index = 0; index < tables.size(); ++index) {
    size_t most = tables.size() == 1 ? batch.keys.size() : 0;
    for (size_t slot = 0; tables.size() > 1 && slot < job.slots.size(); ++slot) {
      if (job.slots[slot].table != index) continue;
      for (size_t row = 0; row < batch.count; ++row) most += batch.Keys(row, slot).size();
    }
    tables[index].numbering.Reset(most);
    tables[index].features.resize(most + 1);
  }
  key_numbers.resize(batch.keys.size());
  for (size_t row = 0, i = 0; row < batch.count; ++row) {
    for (size_t slot = 0; slot < job.slots.size(); ++slot) {
      TableStep& table = tables[job.slots[slot].table];
      for (const size_t end = batch.KeysBegin(row, slot + 1); i < end; ++i) {
        table.features[table.numbering.size()] = static_cast<uint32_t>(slot);  // If it is new.
        key_numbers[i] = table.numbering.Add(batch.keys[i]);
      }
    }
  }
  for (size_t index = 0; index < tables.size(); ++index) {
    tables[index].features.resize(tables[index].keys().size());
    tables[index].rows.resize(tables[index].keys().size() * job.tables[index].pull_width());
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
      // Neighbouring slots of the table have their keys in one stretch of each row.
      for (size_t begin = 0, end = 0; begin < job.slots.size(); begin = end + 1) {
        for (end = begin; end < job.slots.size() && job.slots[end].table == index;) ++end;
        for (size_t row = 0; begin < end && row < batch.count; ++row) {
          const double value = target ? batch.Target(row, *target) : 1;
          for (size_t i = batch.KeysBegin(row, begin); i < batch.KeysBegin(row, end); ++i) {
            double& sum = merged[key_numbers[i] * width + input];
            sum = MergeInput(merge, sum, value);
          }
        }
      }
    }
  }
}

void DenseValues::Add(const DenseValues& other) {
  AddTo(other.weights, weights.data());
  for (size_t i = 0; i < summary.size(); ++i) summary[i] += other.summary[i];
}

}  // namespace psctl
