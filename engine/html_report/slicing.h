#pragma once

#include <string>
#include <vector>

#include "engine/report/row_sample.h"

namespace psctl {

// A division of a sample's rows into a few groups.
struct Slicing {
  std::string column;
  std::vector<std::string> labels;
  std::vector<uint32_t> of_row;  // A position in `labels`.
};

// If the job has no metrics.slice_by, adds to its texts the columns of features that might do.
void AddSliceCandidates(Job* job);

// Slices by the job's metrics.slice_by, or else by the features that have few values, and by
// ranges of the dense ones. Values with few rows share one slice, so that no label shows the
// value of a single row. REQUIRES: `job` is from AddSliceCandidates, and `sample` was drawn with
// it.
std::vector<Slicing> SliceRows(const Job& job, const RowSample& sample);

}  // namespace psctl
