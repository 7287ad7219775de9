#pragma once

#include "engine/train/training_input.h"

namespace psctl {

// Fits the scaling and bins of each dense feature that needs them, on the next rows of `input`. An
// online job uses only the next pass that has rows, so that no model depends on later logs.
// REQUIRES: `input` reads `job` for Purpose::kProfiling.
Status FitNumbers(TrainingInput& input, Job* job);

// Fits the label scale of each head that needs one, on the next rows of `input`. An online job
// reads further passes only while a label has not varied. Fails with kBadData if there are rows,
// but none has the head's label. It warns of outliers. REQUIRES: as for FitNumbers.
Status FitLabels(TrainingInput& input, Logger& logger, Job* job);

}  // namespace psctl
