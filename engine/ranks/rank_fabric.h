#pragma once

#include "engine/device/cuda_module.h"
#include "engine/ps/fabric.h"
#include "engine/ranks/deputy.h"
#include "engine/ranks/stepper.h"
#include "engine/ranks/watch.h"

namespace psctl {

// Collective mode: each trainer is a rank that holds its own part of the weights. Steps are
// exchanged over NCCL if they are computed on GPUs, and all else over MPI.
class RankFabric final : public Fabric {
 public:
  struct Options {
    FileSystem& files;
    const Job& job;
    const std::vector<NetShape>& shapes;
    std::string run;
    MpiWorld* mpi;           // Null for a lone rank.
    const CudaModule* cuda;  // Null on CPUs.
    size_t gpu;
  };

  // Heartbeats begin at once. The references must outlive the fabric.
  explicit RankFabric(Options options);

  // Call it first. Fails if the ranks have different jobs.
  Status Start();

  // Call it last, whatever has happened. Returns the failure of this rank or of another, if any.
  Status End(const Status& outcome);

  Status Check() const override { return watch_ ? watch_->Check() : Status(); }
  Result<Director> ConnectDirector() override { return deputy_->NewDirector(); }
  Result<std::unique_ptr<Group>> ConnectGroup(Mailbox mailbox) override;
  Result<WorkerLinks> ConnectWorker(size_t worker) override;

 private:
  Result<std::unique_ptr<Group>> NewGroup(const Collective::Check& check) const;
  Result<std::unique_ptr<Collective>> NewCollective(Collective::Check check);

  const Options options_;
  std::optional<Watch> watch_;
  std::optional<Deputy> deputy_;
  std::optional<Stepper> stepper_;
};

}  // namespace psctl
