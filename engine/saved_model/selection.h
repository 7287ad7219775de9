#pragma once

#include "engine/plugin/accessor.h"
#include "engine/saved_model/shard_rows.h"

namespace psctl {

// Collects the pulled values of those rows of a shard that the accessor selects for a model. It
// sorts them by key, so that a model does not depend on the order in which training saw the keys.
class Selection {
 public:
  // The further conditions under which a selected row is flagged as wanted.
  struct Rule {
    bool for_delta = false;
    std::optional<double> min_score = std::nullopt;  // REQUIRES: the accessor scores rows.
    bool publishes = false;  // Report the wanted rows to the accessor as published.
  };

  // `accessor` must outlive this.
  Selection(const Accessor& accessor, Rule rule) : accessor_(accessor), rule_(rule) {}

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
  Status TellPublished(const psctl_rows& rows) const;

  const Accessor& accessor_;
  const Rule rule_;
  std::vector<uint8_t> selected_;  // For each row of the current block.
  std::vector<uint8_t> wanted_;    // For each row of the current block.
  std::vector<float> pulled_;      // The current block's rows.
  std::vector<Entry> entries_;
  std::vector<float> values_;
  bool lost_values_ = false;
};

}  // namespace psctl
