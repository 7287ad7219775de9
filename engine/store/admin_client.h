#pragma once

#include <memory>
#include <string>

#include "engine/base/mutex.h"
#include "engine/batch/step.h"
#include "engine/checkpoint/shared_layers.h"
#include "engine/saved_model/model.pb.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// Adds to `manifest` the files that one server has saved, as its reply to POLL_WRITE lists them.
Status AddParts(const proto::Reply& reply, proto::Manifest* manifest);

// Sends admin commands, such as save and load, to every store: the servers', or in collective mode
// the ranks'. Each call returns once all have answered. Thread-safe.
// REQUIRES: no worker has a push under way, except during the calls that await something.
class AdminClient {
 public:
  // The transport to the stores. The request that SetNet and GetNet take carries only the phase.
  class Stores {
   public:
    virtual ~Stores() = default;
    virtual Result<std::vector<proto::Reply>> AskAll(proto::Request& request) = 0;
    virtual Status SetNet(const proto::Request& request, const DenseValues& values) = 0;
    virtual Status GetNet(const proto::Request& request, DenseValues* values) = 0;
  };

  explicit AdminClient(std::unique_ptr<Stores> stores) : stores_(std::move(stores)) {}

  // Empties the servers and begins a generation of `job`. Call it before any other method. Returns
  // whether any server has saved a checkpoint since its process started.
  Result<bool> Reset(const Job& job);

  Status SetNet(size_t phase, const DenseValues& values);
  Status GetNet(size_t phase, DenseValues* values);  // REQUIRES: `values` has the net's sizes.

  // These three take effect at once, and the stores then do the work while training goes on.
  // BeginEndDay runs the accessors' end-of-day hook on every table. The others make each store
  // write its part of a checkpoint or of a staged version. REQUIRES: `directory` is in the run's
  // folder of checkpoints, or of versions.
  Status BeginEndDay(uint64_t step);
  Status BeginSave(const std::string& directory, const SavePlan& plan);
  Status BeginVersion(const std::string& directory, bool base);

  // Waits for the parts of a checkpoint, and lists them in `manifest`, which comes from
  // NewManifest. Once `hurry` returns true, the stores write as little as they still can.
  Result<SaveOutcome> AwaitSave(const std::string& directory, const std::function<bool()>& hurry,
                                proto::Manifest* manifest);
  Status AwaitVersion(const std::string& directory, proto::ModelManifest* manifest);

  // Loads one of the run's checkpoints, which must be compatible with the job.
  // REQUIRES: the servers have just been reset.
  Status Load(const Checkpoint& checkpoint);

  // Fills the tables as WarmStart does. `checkpoint` is either the absolute path of another run's
  // checkpoint, or the name of one in this run. Plugins will see `earlier_steps` added to each step
  // number.
  // REQUIRES: the servers have just been reset.
  Status Inherit(const std::string& checkpoint, uint64_t earlier_steps);

 private:
  Result<std::vector<proto::Reply>> AskAll(proto::Request& request);
  Result<std::vector<proto::Reply>> AwaitWrite(const std::string& directory,
                                               const std::function<bool()>& hurry);

  // Held for each use of stores_. It is a pointer so that the client can be moved.
  std::unique_ptr<Mutex> mutex_ = std::make_unique<Mutex>();
  std::unique_ptr<Stores> stores_;
};

}  // namespace psctl
