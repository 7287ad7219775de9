#pragma once

#include <optional>

#include "engine/job/job.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// Each head after the first multiplies the linear and pair terms by a learnt scale. The first has
// none, so when a later head becomes the first, its scale must move into the rows. These are the
// factors on every row's weights that do so; NetTransfer makes up for them everywhere else.
struct RowScale {
  // Returns factors that multiply those terms by `scale`, or none if the job cannot take it: the
  // scale is extreme, or negative with a pair term, or an accessor hides its weights, or a net is
  // of a kind that would change with the rows.
  static std::optional<RowScale> For(const Job& job, float scale);

  bool changes_rows() const { return scalar != 1; }

  // Multiplies all rows. Their optimizer state starts anew, because it may imply the old weights.
  // REQUIRES: `table` is one of the job's that For was given.
  Status Apply(SparseTable* table) const;

  float scalar = 1;
  float vector = 1;
};

}  // namespace psctl
