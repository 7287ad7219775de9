#pragma once

#include <memory>
#include <vector>

#include "engine/cluster/cluster_node.h"
#include "engine/store/training_backend.h"
#include "engine/train/turn_counter.h"
#include "engine/train/worker.h"

namespace psctl {

// The workers of this process. It divides the batches of a pass among them.
class WorkerPool {
 public:
  // `job` must outlive the pool.
  static Result<WorkerPool> Connect(TrainingBackend& backend, const Job& job,
                                    const ProcessInfo& process);

  // How many steps all trainers take for one phase of the pass.
  uint64_t CountSteps(const Pass& pass) const;

  // How far this trainer has got in a phase run.
  struct Progress {
    // Adds all workers' examples to `total`, which has one entry for each head.
    void AddMetricsTo(std::vector<HeadMetrics>* total) const;

    // Unless `merges_workers` is set, the sums are kept by worker, so that a cut does not change
    // how they are rounded.
    void PackInto(std::string* out) const;
    Status UnpackFrom(std::string_view* in);

    uint64_t turns = 0;
    std::vector<std::vector<HeadMetrics>> metrics;  // By worker, and then by head.
    bool merges_workers = false;  // Whether the packed form suits any number of workers.
  };
  Progress NewProgress() const;

  // Runs on the caller's thread while the workers run, and may end their turns early.
  using Supervisor = std::function<Status(TurnCounter* turns)>;

  // Runs each worker on a thread of its own from `*progress` on, and returns once every push has
  // been applied. If a worker fails, all stop, and only the destructor may be called.
  Status Run(const PhaseRun& phase_run, Progress* progress, const Supervisor& supervise = nullptr);

 private:
  WorkerPool(const Job& job, size_t rank) : job_(&job), rank_(rank) {}

  // Converts the number of one trainer's batch to its number among the batches of all trainers, in
  // RowShuffler's order.
  size_t BatchOfAll(size_t rank, size_t batch) const;

  const Job* job_;
  size_t rank_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace psctl
