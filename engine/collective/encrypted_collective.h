#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/collective/collective.h"

namespace psctl {

// Returns a collective that passes only encrypted bytes to `carrier`, and supports only
// AllGather and AllToAll, in host memory. NewSummingCollective adds the other operations.
//
// `secret` and `stream` must be the same on all ranks, and no other collective may have both.
std::unique_ptr<Collective> NewEncryptedCollective(std::unique_ptr<Collective> carrier,
                                                   std::string secret, uint64_t stream);

}  // namespace psctl
