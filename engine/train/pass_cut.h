// A cut is a point inside a pass at which all workers have stopped, so that a checkpoint can be
// taken. To resume from it, the trainers read the same pass again, and leave out the turns that
// were done.
#pragma once

#include <functional>

#include "engine/checkpoint/manifest.pb.h"
#include "engine/collective/group.h"
#include "engine/input/pass.h"
#include "engine/train/turn_counter.h"

namespace psctl {

// The two hashes that proto::Cut describes. Every trainer must call HashContents.
uint64_t HashBatching(const Job& job);
Result<uint64_t> HashContents(const Pass& pass, Group& trainers);

// Watches a phase run until it ends, or until a trainer wants a cut and all have agreed where.
// Every trainer calls this while its workers run. At a cut, it returns how many steps of the phase
// will be done once the workers have stopped; each cut is at least one step after the last.
Result<std::optional<uint64_t>> AwaitEndOrCut(Group& trainers, bool in_step,
                                              const std::function<bool()>& wants_cut,
                                              TurnCounter* turns);

}  // namespace psctl
