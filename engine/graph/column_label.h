#pragma once

#include <string_view>
#include <vector>

#include "engine/base/hash.h"

namespace psctl {

// Says what one column of a value means. A warm start gives equal ids to the columns of an earlier
// net and a new one that are computed in the same way, and then matches rows of weights by them.
struct ColumnLabel {
  // The part of a table's row that the column is proportional to, if any.
  enum class Source : char { kOther, kScalar, kVector };

  // The label of what `operation` makes of this column and another one. Only the id changes.
  ColumnLabel With(std::string_view operation, const ColumnLabel& other) const {
    return {Hash(operation, Mix(id) ^ other.id), source, is_untrained};
  }

  uint64_t id = 0;
  Source source = Source::kOther;
  bool is_untrained = false;  // Whether it comes from rows that are new, and so near zero.
};

using ColumnLabels = std::vector<ColumnLabel>;

// The labels of what `operation` makes of each column.
inline ColumnLabels Relabelled(std::string_view operation, ColumnLabels labels) {
  for (ColumnLabel& label : labels) label = {Hash(operation, label.id)};
  return labels;
}

inline ColumnLabels LabelsAt(const ColumnLabels& labels, const std::vector<size_t>& columns) {
  ColumnLabels chosen;
  chosen.reserve(columns.size());
  for (const size_t column : columns) chosen.push_back(labels[column]);
  return chosen;
}

}  // namespace psctl
