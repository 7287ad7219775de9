// psctl eval.
#pragma once

#include "engine/formats/file_list.h"
#include "engine/inference/model.h"
#include "engine/report/report.h"

namespace psctl {

// Scores labelled files and returns a report for each head, as training's own evaluation would.
// Logs warnings about suspicious data. The results are the same for any number of threads.
// REQUIRES: the model was loaded for evaluation.
Result<std::vector<Report>> EvaluateModel(const ReaderEnv& env, const Model& model,
                                          const std::vector<std::string>& patterns, size_t threads);

// Returns the assignment for Model::Reading that slices by these columns.
std::string SliceBySetting(const std::vector<std::string>& columns);

}  // namespace psctl
