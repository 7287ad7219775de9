#pragma once

#include <vector>

#include "engine/base/logger.h"
#include "engine/checkpoint/run_directory.h"
#include "engine/train/early_stopping.h"

namespace psctl {

// Warns of the signs that a finished run has trained worse than its job could. `evaluation` is its
// last, or empty.
void WarnOfOutcome(Logger& logger, const Job& job, const Plan& plan, const RunDirectory& run,
                   const proto::Manifest& manifest, const std::vector<Report>& evaluation);

}  // namespace psctl
