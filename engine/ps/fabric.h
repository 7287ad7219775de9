#pragma once

#include <functional>
#include <memory>

#include "engine/collective/collective.h"
#include "engine/model/parameters.h"
#include "engine/ps/director.h"
#include "engine/ps/post_office.h"

namespace psctl {

// How a trainer reaches the weights and the other trainers, in one generation: through servers, or
// through collectives. All trainers connect the same things in the same order, but for the
// director, which is the first trainer's and comes first. The fabric must outlive what it has
// connected.
class Fabric {
 public:
  struct WorkerLinks {
    std::unique_ptr<Parameters> parameters;  // Destroying it ends any wait for this worker.

    // If layers are split: to the same worker of the other trainers.
    std::unique_ptr<Collective> peers = nullptr;
  };

  virtual ~Fabric() = default;

  // Fails once the generation is lost. Thread-safe.
  virtual Status Check() const = 0;

  virtual Result<Director> ConnectDirector() = 0;
  virtual Result<std::unique_ptr<Group>> ConnectGroup(Mailbox mailbox) = 0;
  virtual Result<WorkerLinks> ConnectWorker(size_t worker) = 0;  // One of this trainer's.
};

// `job` must outlive the result.
std::unique_ptr<Fabric> NewServerFabric(Cluster cluster, const Job& job, size_t rank);

}  // namespace psctl
