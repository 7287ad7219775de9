#pragma once

#include <memory>
#include <span>

#include "engine/batch/step.h"
#include "engine/collective/collective.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// A table across the ranks, as its placement has it. Every rank makes the same calls, with or
// without keys. For one thread at a time.
class PlacedTable {
 public:
  // `table` is what this rank holds. The references must outlive the result.
  static std::unique_ptr<PlacedTable> New(TableSpec::Placement placement, SparseTable& table,
                                          Collective& ranks);
  virtual ~PlacedTable() = default;

  // Fills the rows of this rank's workers.
  virtual Status Pull(std::span<TableStep* const> parts) = 0;

  // Merges the pushes of all ranks by key, in the order of the ranks, and applies them once.
  virtual Status Push(const PushView& own, const psctl_step& step, bool add_counts) = 0;
};

}  // namespace psctl
