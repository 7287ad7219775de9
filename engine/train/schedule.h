#pragma once

#include "engine/job/job.h"

namespace psctl {

// What learning rates are multiplied by in a phase's step, counted from 1.
double RateScale(const Schedule& schedule, uint64_t step);

}  // namespace psctl
