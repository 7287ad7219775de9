#pragma once

#include "engine/train/training_input.h"

namespace psctl {

// Fits the scaling and bins of each dense feature that needs them, on the next rows of `input`. An
// online job uses only the next pass that has rows, so that no model depends on later logs.
// REQUIRES: `input` reads `job` for Purpose::kProfiling.
Status FitNumbers(TrainingInput& input, Job* job);

}  // namespace psctl
