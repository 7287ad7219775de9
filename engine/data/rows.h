#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/job/job.h"

namespace psctl {

// Parsed examples, row after row, with features in the job's order.
struct Rows {
  explicit Rows(const Job& job)
      : dense_width(job.dense.size()),
        slot_count(job.slots.size()),
        target_width(job.targets.size()) {}

  // Keeps the memory.
  void Clear();

  // REQUIRES: `from` is of the same job.
  void AddRow(const Rows& from, size_t row);

  // Where the keys of a slot begin in `keys`; they end where the next slot's begin.
  size_t KeysBegin(size_t row, size_t slot) const { return offsets[row * slot_count + slot]; }

  std::span<const uint64_t> Keys(size_t row, size_t slot) const {
    return {keys.data() + KeysBegin(row, slot), keys.data() + KeysBegin(row, slot + 1)};
  }

  float Target(size_t row, size_t target) const { return targets[row * target_width + target]; }

  size_t bytes() const;

  size_t dense_width;
  size_t slot_count;
  size_t target_width;

  size_t count = 0;
  std::vector<float> dense;    // [count][dense_width], transformed.
  std::vector<float> targets;  // [count][target_width]; zeros in rows read for scoring.
  std::vector<uint64_t> keys;
  std::vector<uint32_t> offsets = {0};  // [count * slot_count + 1]
};

}  // namespace psctl
