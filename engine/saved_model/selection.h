#pragma once

#include "engine/plugin/accessor.h"
#include "engine/saved_model/shard_rows.h"

namespace psctl {

// Collects what a pull shows of those rows of a shard that the accessor selects for a model. It
// sorts them, so that a model does not depend on the order in which training met its keys.
class Selection {
 public:
  // What a selected row needs in order to be wanted too.
  struct Rule {
    bool for_delta = false;
    std::optional<double> min_score = std::nullopt;  // REQUIRES: the accessor scores rows.
    bool publishes = false;                          // Tell the accessor of the wanted rows.
  };

  // `accessor` must outlive this.
  Selection(const Accessor& accessor, Rule rule) : accessor_(accessor), rule_(rule) {}

  Status Add(const psctl_rows& rows);

  // Hands over the rows, with a flag for each that is wanted, and begins the next shard.
  void Take(ShardRows* rows, std::vector<uint8_t>* wanted);

  // Whether a row that was not selected is other than zeros.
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
  std::vector<uint8_t> selected_;  // These three are of the block at hand.
  std::vector<uint8_t> wanted_;
  std::vector<float> pulled_;
  std::vector<Entry> entries_;
  std::vector<float> values_;
  bool lost_values_ = false;
};

}  // namespace psctl
