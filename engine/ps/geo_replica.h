#pragma once

#include <memory>

#include "engine/batch/parameters.h"
#include "engine/ps/worker_channel.h"

namespace psctl {

// Returns a worker's parameters for geo mode. The worker trains local copies with its own
// optimizers. Every train.push_every batches, it adds its changes to the servers' weights and pulls
// fresh copies. Between phase runs, the servers hold the optimizer states. `job` must outlive the
// result.
std::unique_ptr<Parameters> NewGeoReplica(const Job& job, WorkerChannel channel);

}  // namespace psctl
