#pragma once

#include <string>
#include <vector>

#include "engine/table/sparse_table.h"

namespace psctl {

// Converts rows of another layout to an accessor's layout by matching field names, as
// psctl/plugin.h describes. A field without a match starts as it would in a new row. Not
// thread-safe.
class RowConverter {
 public:
  // Whether each optimizer is the same as the one that wrote the old rows' state.
  struct SameOptimizers {
    bool scalar;
    bool vector;
  };

  // Fails with kInvalidArgument unless both layouts have the weight fields, and `to` has fields for
  // its optimizers' state. REQUIRES: both layouts have the same dim.
  static Result<RowConverter> Create(const RowLayout& from, const Accessor& to,
                                     SameOptimizers same);

  // Converts `rows` and adds them to `table`. Fails if a value does not fit its new field.
  // REQUIRES: `table` uses the accessor that was passed to Create.
  Status Add(const psctl_rows& rows, SparseTable* table);

  // The names of the new layout's fields that are initialized instead of copied.
  const std::vector<std::string>& fresh() const { return fresh_; }
  // The names of the old layout's fields that the new layout lacks.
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

  // Templates for a converted row. The fields that are not copied are the same in every row, so
  // they are initialized only once.
  std::string new_head_;
  std::string new_tail_;
  std::string head_;
  std::string tail_;
};

}  // namespace psctl
