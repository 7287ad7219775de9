#pragma once

#include <memory>
#include <vector>

#include "engine/ps/channel.h"
#include "engine/train/worker.h"

namespace psctl {

// The workers of this process, and how a pass is dealt among them.
class Crew {
 public:
  // `job` and `shapes` must outlive the crew.
  static Result<Crew> Connect(const Cluster& cluster, const Job& job,
                              const std::vector<NetShape>& shapes);

  // How many steps training takes for a pass of that size.
  uint64_t CountSteps(size_t rows) const;

  // Runs a sweep on a thread for each worker, and returns once every push has been applied. Adds
  // all workers' examples to `metrics`, which has one for each head. If a worker fails, all stop,
  // and only the destructor may be called.
  Status Run(const Sweep& sweep, std::vector<HeadMetrics>* metrics);

 private:
  explicit Crew(const Job& job) : job_(&job) {}

  const Job* job_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace psctl
