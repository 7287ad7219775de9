#pragma once

#include <optional>

#include "engine/job/job.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// Each head after the first multiplies the linear and pair terms by a learnt scale. The first head
// has no scale, so when a later head becomes the first, its scale must be folded into the tables'
// rows. RowScale holds the factors for the rows' weights; NetTransfer compensates for them in the
// rest of the net.
struct RowScale {
  // Returns factors that multiply the linear and pair terms by `scale`. Returns nullopt if the
  // scale is extreme, if it is negative and there is a pair term, if an accessor does not expose
  // its weights, or if a net's type cannot compensate for the factors.
  static std::optional<RowScale> For(const Job& job, float scale);

  bool changes_rows() const { return scalar != 1; }

  // Scales all rows, and resets their optimizer state, which may encode the old weights. REQUIRES:
  // `table` belongs to the job that was passed to For.
  Status Apply(SparseTable* table) const;

  float scalar = 1;
  float vector = 1;
};

}  // namespace psctl
