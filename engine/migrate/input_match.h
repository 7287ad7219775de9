#pragma once

#include <string>
#include <vector>

#include "engine/graph/column_label.h"
#include "engine/job/job.h"

namespace psctl {

// Matches the input columns of a new job's net to the columns with the same meaning in an earlier
// job's net.
struct InputMatch {
  struct Side {
    const Job& job;  // Of the fields that plugins fill in, only count_columns is needed.
    size_t phase;
  };

  // `shared_counts` holds TableTransfer::shared_counts() for each of the new job's tables.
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
