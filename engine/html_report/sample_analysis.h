#pragma once

#include "engine/html_report/page_data.h"
#include "engine/report/importance.h"

namespace psctl {

// Scores a sample, and returns each feature's coverage, and each head's scores, calibration, slices
// and importance. `job` and `sample` are as for SliceRows.
Result<PageData> AnalyzeSample(const ReaderEnv& env, const Model& model, const Job& job,
                               const RowSample& sample, const SampleOptions& options);

}  // namespace psctl
