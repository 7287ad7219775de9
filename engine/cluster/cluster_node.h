#pragma once

#include <memory>
#include <optional>

#include "engine/cluster/launch.h"
#include "engine/cluster/monitor.h"
#include "engine/collective/mpi_world.h"
#include "engine/device/cuda_module.h"
#include "engine/membership/membership_client.h"

namespace psctl {

// Which trainer this process is, and the MPI world and GPUs that it uses. The default values
// describe a job of one trainer.
struct ProcessInfo {
  // A machine's GPUs are assigned to its workers round-robin.
  size_t GpuOf(const Job& job, size_t worker) const {
    return (launch.local_rank * job.train.workers + worker) % gpus;
  }

  Launch launch;
  // With parameter servers, MPI is finalized once their addresses have been exchanged.
  MpiWorld* mpi = nullptr;
  const CudaModule* cuda = nullptr;
  size_t gpus = 1;
  std::optional<Address> monitor;
};

// The parts of a trainer that outlive a generation: its membership client, and the servers that it
// hosts unless the job lists their addresses.
class ClusterNode {
 public:
  // `options.partition` is not used. All references must outlive the result.
  static Result<std::unique_ptr<ClusterNode>> Start(Transport& transport, Logger& logger,
                                                    const Server::Options& options,
                                                    const ProcessInfo& process,
                                                    const TrainerStatus& status);

  // Waits briefly, so that this process's servers can tell the other trainers how the job ended.
  ~ClusterNode();

  MembershipClient& membership() { return *membership_; }

 private:
  ClusterNode(FileSystem& files, const std::string& run);
  Status Host(Transport& transport, Logger& logger, Server::Options options, const Launch& launch);
  Result<std::vector<Address>> GatherAddresses(Group& group) const;

  // Without MPI, trainers find each other's servers through files in the run directory.
  std::string AddressFile(size_t server) const;
  Address OwnAddress(const HostedServer& server) const;
  Result<Address> ReadAddress(size_t server) const;
  Result<Address> Locate(size_t server) const;
  Status WriteAddress(const HostedServer& server);
  void RestoreAddresses(bool admitted);

  FileSystem& files_;
  const std::string folder_;
  bool uses_address_files_ = false;
  std::string host_;
  std::vector<std::unique_ptr<HostedServer>> servers_;
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<MembershipClient> membership_;
};

// Runs one server on its own, until its job ends or `stop` is set, and returns how the job ended.
// On a stop, it first lets the chief save. That does not end the job: the trainers wait for the
// server to come back.
Status Serve(Transport& transport, Logger& logger, const Server::Options& options,
             const Address& address, const std::optional<Address>& monitor,
             const std::atomic<bool>& stop);

}  // namespace psctl
