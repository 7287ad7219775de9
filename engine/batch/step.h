// What passes between a worker, its net and its parameters in one step.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/aligned.h"
#include "engine/base/key_numbering.h"
#include "engine/features/rows.h"
#include "engine/table/sparse_push.h"

namespace psctl {

// A batch's part of one table: a record for each distinct key. The rows are not pooled, so that a
// net may pool them on its own device.
struct TableStep {
  std::span<const uint64_t> keys() const { return numbering.keys(); }
  PushView push() const { return {keys(), features, inputs, gradients}; }

  // A run of consecutive slots that use this table. Their keys are contiguous within each example.
  struct SlotRange {
    size_t first_slot;
    size_t end_slot;
  };
  std::vector<SlotRange> slot_ranges;

  KeyNumbering numbering;
  std::vector<uint32_t> features;  // [keys]: the slot in which each key first occurs.
  std::vector<float> rows;         // [keys][pull_width], from Parameters.
  std::vector<float> gradients;    // [keys][weight_width], summed over occurrences, from the net.
  std::vector<double> inputs;      // [keys][the accessor's inputs], merged.
  std::vector<uint32_t> routing;   // Scratch for Parameters, kept from a pull to its push.
};

// All buffers keep their memory from one step to the next.
struct Step {
  explicit Step(const Job& job);

  // Finds the distinct keys of `batch`, and sizes each table's rows for them.
  void NumberKeys(const Job& job);

  // Fills `inputs` of the tables that the phase trains. REQUIRES: NumberKeys has been called.
  void MergeInputs(const Job& job, const Phase& phase);

  // One occurrence of a key.
  struct Use {
    size_t row;
    size_t slot;
    size_t number;  // The key's index among its table's distinct keys.
    float factor;   // The key's weight in the slot's pooled value.
  };

  // Calls visit(use) for each occurrence of a table's keys in rows [first, end), row by row. The
  // inner loop spans a range of slots, so its branch is predictable however few keys a slot has.
  // REQUIRES: NumberKeys has been called.
  template <typename Visit>
  [[gnu::always_inline]] void ForEachUse(size_t table, size_t first, size_t end,
                                         Visit visit) const {
    const uint32_t* slots = key_slots.data();
    const uint32_t* numbers = key_numbers.data();
    const float* factors = key_factors.data();
    for (size_t row = first; row < end; ++row) {
      for (const auto [first_slot, end_slot] : tables[table].slot_ranges) {
        const size_t last = batch.KeysBegin(row, end_slot);
        for (size_t i = batch.KeysBegin(row, first_slot); i < last; ++i) {
          visit(Use{row, slots[i], numbers[i], factors[i]});
        }
      }
    }
  }

  // Whether the net must run. Even with an empty batch, split layers process other ranks' examples.
  bool HasWork() const { return batch.count > 0 || !rank_rows.empty(); }

  uint64_t earlier_steps = 0;     // Steps taken by the runs that this run was warm-started from.
  uint64_t number = 0;            // The step's number in this run, from 1.
  uint32_t day = 0;               // As in psctl_step.
  double rate_scale = 1;          // The learning rate's multiplier, as in psctl_step.
  size_t first_row = 0;           // The batch's position in this trainer's share of the pass.
  size_t first_of_all = 0;        // The batch's position in the whole pass.
  std::vector<size_t> rank_rows;  // If layers are split: the size of each rank's batch.
  Rows batch;
  std::vector<uint32_t> key_slots;    // Use::slot for each of batch.keys.
  std::vector<uint32_t> key_numbers;  // Use::number for each of batch.keys.
  std::vector<float> key_factors;     // Use::factor for each of batch.keys.
  std::vector<TableStep> tables;
};

// A net's values, or what a step adds to them, as NetShape lays them out.
struct DenseValues {
  // Adds `other` element by element. REQUIRES: both have the same sizes.
  void Add(const DenseValues& other);

  AlignedFloats weights;
  std::vector<double> norm_stats;  // The norms' running statistics.
};

}  // namespace psctl
