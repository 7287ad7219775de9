#pragma once

#include <functional>
#include <memory>

#include "engine/batch/net_store.h"
#include "engine/batch/parameters.h"
#include "engine/collective/collective.h"
#include "engine/collective/group.h"
#include "engine/store/admin_client.h"

namespace psctl {

class Device;

// Identifies a group of all trainers. There are several groups, so that several threads can
// exchange messages at the same time.
enum class Mailbox { kMain, kTrainingRows, kEvaluationRows };

// A trainer's connections to the weights and to the other trainers, for one generation. One
// implementation uses parameter servers, and the other collectives.
//
// All trainers must make the same Connect calls in the same order, except that trainer 0 alone
// calls ConnectAdmin, before any other. The backend must outlive what those calls return.
class TrainingBackend {
 public:
  struct WorkerLinks {
    std::unique_ptr<Parameters> parameters;  // Destroying it ends any wait for this worker.

    // In collective mode, with split layers or a device: connects to the worker of the same number
    // in each other trainer. Its arrays are in the memory of the worker's device.
    std::unique_ptr<Collective> peers = nullptr;

    // Null unless the worker has a device, and may update the nets itself. It then sums each step's
    // gradients with its peers, if it has any.
    std::unique_ptr<NetStore> nets = nullptr;
  };

  virtual ~TrainingBackend() = default;

  // Fails once the generation is lost. Thread-safe.
  virtual Status Check() const = 0;

  virtual Result<AdminClient> ConnectAdmin() = 0;
  virtual Result<std::unique_ptr<Group>> ConnectGroup(Mailbox mailbox) = 0;
  // `worker` counts within this trainer. `device` is null on the CPU, and must outlive the result.
  virtual Result<WorkerLinks> ConnectWorker(size_t worker, Device* device) = 0;
};

// The groups through which a trainer talks to the other trainers. Each thread that communicates has
// its own.
struct TrainerGroups {
  static Result<TrainerGroups> Connect(TrainingBackend& backend) {
    TrainerGroups groups;
    PSCTL_ASSIGN(groups.main, backend.ConnectGroup(Mailbox::kMain));
    PSCTL_ASSIGN(groups.training_rows, backend.ConnectGroup(Mailbox::kTrainingRows));
    PSCTL_ASSIGN(groups.evaluation_rows, backend.ConnectGroup(Mailbox::kEvaluationRows));
    return groups;
  }

  std::unique_ptr<Group> main;
  std::unique_ptr<Group> training_rows;
  std::unique_ptr<Group> evaluation_rows;
};

}  // namespace psctl
