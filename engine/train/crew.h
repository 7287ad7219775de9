#pragma once

#include <memory>
#include <vector>

#include "engine/cluster/site.h"
#include "engine/ps/fabric.h"
#include "engine/train/worker.h"

namespace psctl {

// The workers of this process, and how a pass is dealt among them.
class Crew {
 public:
  // `job` must outlive the crew.
  static Result<Crew> Connect(Fabric& fabric, const Job& job, const Seat& seat);

  // How many steps all trainers take for one phase of the pass.
  uint64_t CountSteps(const Pass& pass) const;

  // Runs a sweep on a thread for each worker, and returns once every push has been applied. Adds
  // all workers' examples to `metrics`, which has one for each head. If a worker fails, all stop,
  // and only the destructor may be called.
  Status Run(const Sweep& sweep, std::vector<HeadMetrics>* metrics);

 private:
  Crew(const Job& job, size_t rank) : job_(&job), rank_(rank) {}

  // A trainer's batch as one of all trainers', in the order in which Dealer deals them.
  size_t BatchOfAll(size_t rank, size_t batch) const;

  const Job* job_;
  size_t rank_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace psctl
