// Keeps bad data from reaching the servers. Its record lives in the manifest, so that it survives a
// resume.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"
#include "engine/train/report.h"

namespace psctl {

// Enters a pass, by the scores of the served phase's first head. Afterwards the record has a fault
// unless a version may be published.
void JudgePass(const GateSpec& gate, const Report& report, proto::Publishing* record);

}  // namespace psctl
