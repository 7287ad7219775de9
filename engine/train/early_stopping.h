// Early stopping's record, which lives in the manifest so that it survives a resume.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"
#include "engine/train/report.h"

namespace psctl {

// Forgets a record that the job does not ask for, or that is of another metric.
void AdoptRecord(const Job& job, const proto::Manifest& saved, proto::Manifest* manifest);

// Enters an evaluation of the first head. Returns whether it is the best so far.
Result<bool> Judge(const EarlyStopping& rule, const Report& report, proto::EarlyStopping* record);

bool IsOutOfPatience(const Job& job, const proto::Manifest& manifest);

}  // namespace psctl
