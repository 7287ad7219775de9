// psctl eval.
#pragma once

#include "engine/inference/model.h"
#include "engine/report/report.h"

namespace psctl {

// Scores labelled files and returns a report for each head, as training's own evaluation would.
// Logs warnings about suspicious data. REQUIRES: the model was loaded for evaluation.
Result<std::vector<Report>> EvaluateModel(const ReaderEnv& env, const Model& model,
                                          const std::vector<std::string>& patterns);

}  // namespace psctl
