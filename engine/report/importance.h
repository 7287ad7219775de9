// Importance by permutation: how much a model loses when a column no longer fits its rows.
#pragma once

#include "engine/report/report.h"
#include "engine/report/row_sample.h"

namespace psctl {

struct SampleOptions {
  std::optional<size_t> rows;  // By default, fewer if there are many columns to shuffle.
  uint64_t seed = 1;
};

inline constexpr size_t kShufflesPerColumn = 5;

// Returns the importance of the sample's columns for each head. It uses the first options.rows
// rows. The result depends only on the model, those rows and the seed. Fails if there are too many
// columns. REQUIRES: the model was loaded for evaluation, and the sample was drawn with its job.
Result<std::vector<Importance>> MeasureImportance(const ReaderEnv& env, const Model& model,
                                                  const RowSample& sample,
                                                  const SampleOptions& options);

// The same for a sample of `files`.
Result<std::vector<Importance>> MeasureImportance(const ReaderEnv& env, const Model& model,
                                                  std::vector<DataFile> files,
                                                  const SampleOptions& options);

}  // namespace psctl
