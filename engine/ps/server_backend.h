#pragma once

#include <memory>

#include "engine/membership/cluster.h"
#include "engine/store/training_backend.h"

namespace psctl {

// Returns the backend of a trainer whose weights are on parameter servers.
// `job` must outlive the result.
std::unique_ptr<TrainingBackend> NewServerBackend(Cluster cluster, const Job& job, size_t rank);

// Connects one worker to the servers. `worker` is its number among the workers of all trainers.
// `job` must outlive the result. Destroying the result ends any wait for this worker.
Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker);

// Connects the client that sends admin commands to the servers.
Result<AdminClient> ConnectAdmin(const Cluster& cluster);

}  // namespace psctl
