#pragma once

#include <memory>

#include "engine/collective/collective.h"
#include "engine/device/device.h"

namespace psctl {

// Returns a Collective for arrays in the memory of `device`, which must outlive it. It copies them
// to the host, where `carrier` exchanges them, and queues the copy of the result back.
std::unique_ptr<Collective> NewStagedCollective(Device& device,
                                                std::unique_ptr<Collective> carrier);

}  // namespace psctl
