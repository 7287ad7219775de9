#pragma once

#include "engine/device/cuda_module.h"
#include "engine/ranks/rank_heartbeat.h"
#include "engine/ranks/rank_store_server.h"
#include "engine/ranks/step_synchronizer.h"
#include "engine/store/training_backend.h"

namespace psctl {

// The backend of collective mode, in which each trainer is a rank that holds its own part of the
// weights. Arrays in a GPU's memory are exchanged over NCCL, and everything else over MPI.
class RankBackend final : public TrainingBackend {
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

  // Heartbeats begin at once. The references must outlive the backend.
  explicit RankBackend(Options options);

  // Call it first. Fails if the ranks have different jobs.
  Status Start();

  // Call it last, whatever has happened. Returns the failure of this rank or of another, if any.
  Status End(const Status& outcome);

  // Null for a lone rank.
  RankHeartbeat* heartbeat() { return heartbeat_ ? &*heartbeat_ : nullptr; }

  Status Check() const override { return heartbeat_ ? heartbeat_->Check() : Status(); }
  Result<AdminClient> ConnectAdmin() override { return store_server_->NewAdminClient(); }
  Result<std::unique_ptr<Group>> ConnectGroup(Mailbox mailbox) override;
  Result<WorkerLinks> ConnectWorker(size_t worker, Device* device) override;

 private:
  Result<std::unique_ptr<Group>> NewGroup(const Collective::Check& check) const;
  Result<std::unique_ptr<Collective>> NewCollective(Collective::Check check,
                                                    Device* device = nullptr);

  const Options options_;
  std::optional<RankHeartbeat> heartbeat_;
  std::optional<RankStoreServer> store_server_;
  std::optional<StepSynchronizer> synchronizer_;
};

}  // namespace psctl
