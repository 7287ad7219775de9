#pragma once

#include <memory>
#include <string>

#include "engine/batch/step.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/saved_model/model.pb.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// Adds to `manifest` the files that one server has saved, as its reply to SAVE lists them.
Status AddParts(const proto::Reply& reply, proto::Manifest* manifest);

// Sends admin commands, such as save and load, to every store: the servers', or in collective mode
// the ranks'. Each call returns once all have finished.
// REQUIRES: no worker has a push under way.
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
  // Runs the accessors' end-of-day hook on every table.
  Status EndDay(uint64_t step);

  // Makes each server write its part of a checkpoint, and lists the parts in `manifest`, which
  // comes from NewManifest.
  // REQUIRES: `directory` is in the run's folder of checkpoints.
  Status Save(const std::string& directory, proto::Manifest* manifest);

  // Like Save, but writes the tables of a staged version. For a delta, `parent` names the previous
  // version. If that version is damaged, the call fails with kCorruption, and this client remains
  // usable.
  Status WriteVersion(const std::string& directory, const std::string& parent,
                      proto::ModelManifest* manifest);

  // Loads one of the run's checkpoints, which must be compatible with the job.
  // REQUIRES: the servers have just been reset.
  Status Load(const Checkpoint& checkpoint);

  // Fills the tables as WarmStart does. `checkpoint` is either the absolute path of another run's
  // checkpoint, or the name of one in this run. Plugins will see `earlier_steps` added to each step
  // number.
  // REQUIRES: the servers have just been reset.
  Status Inherit(const std::string& checkpoint, uint64_t earlier_steps);

 private:
  std::unique_ptr<Stores> stores_;
};

}  // namespace psctl
