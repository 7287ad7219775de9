#pragma once

#include "engine/job/job.h"

namespace psctl {

// Returns the multiplier of the learning rates at a phase's `step`, which counts from 1.
double RateScale(const Schedule& schedule, uint64_t step);

// Returns a further multiplier for `step`, counted from 1, in a pass of `steps` steps. It falls
// towards 0 at the end of the pass, so that the model is not saved, evaluated or served with the
// noise of its last few batches.
double CooldownScale(const Schedule& schedule, uint64_t step, uint64_t steps);

}  // namespace psctl
