#pragma once

#include <string>
#include <vector>

#include "engine/graph/column_label.h"
#include "engine/job/job.h"

namespace psctl {

// Which columns of a net's input mean the same as columns of an earlier job's net's input.
struct InputMatch {
  struct Side {
    const Job& job;  // Only its tables' count_columns are needed of its plugins.
    size_t phase;
  };

  // `shared_counts` is as in TableTransfer, for each of the new job's tables.
  static InputMatch Of(const Side& from, const Side& to, const std::vector<size_t>& shared_counts);

  // Columns that match have the same id.
  ColumnLabels from;
  ColumnLabels to;
  bool any = false;

  // Empty, or for example "; new inputs: city; dropped inputs: counts".
  std::string description;
};

// "; TITLE: a, b and 3 more", or nothing if there are no names.
std::string ListNames(const char* title, const std::vector<std::string>& names);

}  // namespace psctl
