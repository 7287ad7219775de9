// Which checkpoints a run keeps besides its newest. The manifest lists them, so that a resumed run
// keeps the same.
#pragma once

#include <set>

#include "engine/checkpoint/manifest.pb.h"
#include "engine/job/job.h"

namespace psctl {

// Records the pass that `manifest` has just counted as a restore point, if it ends a day or an
// hour. `period` is the time that an online job's pass covers.
void NoteRestorePoints(const Job& job, Period period, bool ends_day, proto::Manifest* manifest);

// Whether the manifest's own pass is a restore point, and so must be saved.
bool IsRestorePoint(const Job& job, const proto::Manifest& manifest);

// Returns the passes whose checkpoints are kept regardless of checkpoint.keep: the restore points,
// the best pass or epoch, the pass of the newest version, and one that shares no file with
// `manifest`'s.
std::set<uint64_t> SparedPasses(const Job& job, const proto::Manifest& manifest,
                                const proto::Publishing& published);

}  // namespace psctl
