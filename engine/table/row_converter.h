#pragma once

#include <string>
#include <vector>

#include "engine/table/sparse_table.h"

namespace psctl {

// Turns rows of another layout into an accessor's own, by the names of their fields, as
// psctl/plugin.h describes. What has no match starts as in a new row. For one thread at a time.
class RowConverter {
 public:
  // Whether the optimizers are those that wrote the states.
  struct SameOptimizers {
    bool scalar;
    bool vector;
  };

  // Fails, as kInvalidArgument, unless both have the weights, and `to` has room for its optimizers'
  // states. REQUIRES: their dims are equal.
  static Result<RowConverter> Create(const RowLayout& from, const Accessor& to,
                                     SameOptimizers same);

  // Fails if a value does not fit its new field. REQUIRES: `table` has the accessor.
  Status Add(const psctl_rows& rows, SparseTable* table);

  // The fields that start anew, and those that are lost.
  const std::vector<std::string>& fresh() const { return fresh_; }
  const std::vector<std::string>& dropped() const { return dropped_; }

 private:
  struct Copy {
    RowField from;
    RowField to;
  };

  RowConverter() = default;
  Status PrepareState(const RowLayout& layout, const char* name, const Optimizer& optimizer,
                      size_t width);

  std::vector<Copy> copies_;
  std::vector<std::string> fresh_;
  std::vector<std::string> dropped_;

  // What is not copied is the same in every row, so these are prepared once.
  std::string new_head_;
  std::string new_tail_;
  std::string head_;
  std::string tail_;
};

}  // namespace psctl
