// The two kinds of client of a job's servers: each worker's, and the one that directs the run.
#pragma once

#include <memory>

#include "engine/batch/parameters.h"
#include "engine/ps/channel.h"
#include "engine/store/admin_client.h"

namespace psctl {

// `worker` counts those of all trainers. `job` must outlive the result. Destroying it ends any wait
// for this worker.
Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker);

Result<AdminClient> ConnectAdmin(const Cluster& cluster);

}  // namespace psctl
