#pragma once

#include <optional>
#include <vector>

#include "engine/features/rows.h"

namespace psctl {

// The keys that one feature makes of one column, before they are crossed or aligned.
struct ColumnKeys {
  std::vector<uint64_t> keys;
  std::vector<float> weights;  // Empty for a sequence's list, or if the job has no key weights.
};

// What the candidates of a ranking request have in common. RowBuilder::Share fills it in.
//
// A feature is shared if all of its columns are, and a sequence's lists are shared all together or
// not at all. `row` has the shared features, and each candidate's row has the others. A feature
// that a row does not have is empty there: a slot has no keys, and a dense feature is zeros.
struct SharedPart {
  explicit SharedPart(const Job& job) : row(job) {}

  std::vector<bool> columns;   // Whether each of RowBuilder::columns is shared.
  std::vector<bool> features;  // Whether each of Job::InputFeatures is.
  Rows row;

  // The ids that each candidate gets from here, including those for its crosses and sequences. It
  // is a double because the ids of a cross multiply.
  double ids = 0;

  // For each use of a shared column by a feature, what a candidate's row takes in its place. That
  // is nothing if the whole feature is shared.
  std::vector<std::optional<ColumnKeys>> known_keys;
};

}  // namespace psctl
