#pragma once

#include <memory>

#include "engine/batch/parameters.h"
#include "engine/ps/worker_channel.h"

namespace psctl {

// A worker's parameters in geo mode. It trains copies with optimizers of its own, and every
// train.push_every batches adds its changes to the servers' weights and starts again from those.
// Between phase runs, the servers hold the optimizers' states. `job` must outlive the result.
std::unique_ptr<Parameters> NewGeoReplica(const Job& job, WorkerChannel channel);

}  // namespace psctl
