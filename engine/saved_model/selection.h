#pragma once

#include "engine/plugin/accessor.h"
#include "engine/saved_model/shard_rows.h"

namespace psctl {

// Collects the pulled values of those rows of a shard that the accessor selects for a model. It
// sorts them by key, so that a model does not depend on the order in which training saw the keys.
class Selection {
 public:
  // With `min_score`, only the rows that reach it are flagged as wanted. `accessor` must outlive
  // this. REQUIRES: with `min_score`, the accessor scores rows.
  Selection(const Accessor& accessor, std::optional<double> min_score)
      : accessor_(accessor), min_score_(min_score) {}

  Status Add(const psctl_rows& rows);

  // Returns the rows, with a flag for each wanted row, and starts the next shard.
  void Take(ShardRows* rows, std::vector<uint8_t>* wanted);

  // Whether any row that was not selected had a nonzero value.
  bool lost_values() const { return lost_values_; }

 private:
  struct Entry {
    uint64_t key;
    size_t offset;  // In values_.
    uint8_t wanted;
  };

  Status Select(const psctl_rows& rows);

  const Accessor& accessor_;
  const std::optional<double> min_score_;
  std::vector<uint8_t> selected_;  // For each row of the current block.
  std::vector<uint8_t> wanted_;    // For each row of the current block.
  std::vector<float> pulled_;      // The current block's rows.
  std::vector<Entry> entries_;
  std::vector<float> values_;
  bool lost_values_ = false;
};

}  // namespace psctl
