#pragma once

#include <memory>
#include <span>

#include "engine/batch/step.h"
#include "engine/collective/collective.h"
#include "engine/table/sparse_table.h"

namespace psctl {

// A table that is split among the ranks or replicated on each, according to its placement. Every
// rank makes the same calls, even if it has no keys. Not thread-safe.
class PlacedTable {
 public:
  // `table` is the part that this rank holds. The references must outlive the result.
  static std::unique_ptr<PlacedTable> New(TableSpec::Placement placement, SparseTable& table,
                                          Collective& ranks);
  virtual ~PlacedTable() = default;

  // Pulls the rows that this rank's workers need.
  virtual Status Pull(std::span<TableStep* const> parts) = 0;

  // Merges the pushes of all ranks by key, in the order of the ranks, and applies them once.
  virtual Status Push(const PushView& own, const psctl_step& step, bool add_counts) = 0;
};

}  // namespace psctl
