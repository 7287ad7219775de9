#pragma once

#include <memory>

#include "engine/collective/collective.h"

namespace psctl {

// Returns a collective that asks `carrier` only for AllGather and AllToAll, and supports only host
// memory. Each rank adds up one part of every sum. The order of the additions depends only on the
// number of ranks, so the results have the same bits whether or not the carrier encrypts.
std::unique_ptr<Collective> NewSummingCollective(std::unique_ptr<Collective> carrier);

}  // namespace psctl
