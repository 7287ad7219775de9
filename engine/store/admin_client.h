#pragma once

#include <memory>
#include <string>

#include "engine/batch/step.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/saved_model/model.pb.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// Lists the parts that one server has saved.
Status AddParts(const proto::Reply& reply, proto::Manifest* manifest);

// Sends admin commands, such as save and load, to every store: the servers', or in collective mode
// the ranks'. Each call returns once all have finished.
// REQUIRES: no worker has a push under way.
class AdminClient {
 public:
  // The transport to the stores. The requests of SetNet and GetNet only name the phase.
  class Stores {
   public:
    virtual ~Stores() = default;
    virtual Result<std::vector<proto::Reply>> AskAll(proto::Request& request) = 0;
    virtual Status SetNet(const proto::Request& request, const DenseValues& values) = 0;
    virtual Status GetNet(const proto::Request& request, DenseValues* values) = 0;
  };

  explicit AdminClient(std::unique_ptr<Stores> stores) : stores_(std::move(stores)) {}

  // Empties the servers, for this generation of `job`. It must come first. Returns whether any of
  // them has saved a checkpoint since it was started.
  Result<bool> Reset(const Job& job);

  Status SetNet(size_t phase, const DenseValues& values);
  Status GetNet(size_t phase, DenseValues* values);  // REQUIRES: it has the right sizes.
  Status EndDay(uint64_t step);

  // Has the servers write their parts, and lists them in `manifest`, which is from NewManifest.
  // REQUIRES: `directory` is among the run's checkpoints.
  Status Save(const std::string& directory, proto::Manifest* manifest);

  // The same for the tables of a staged version. For a delta, `parent` names the version before it;
  // if that is damaged, this fails as kCorruption, and the admin client can still be used.
  Status WriteVersion(const std::string& directory, const std::string& parent,
                      proto::ModelManifest* manifest);

  // Reads one of the run's checkpoints, which must fit the job.
  // REQUIRES: the servers have just been reset.
  Status Load(const Checkpoint& checkpoint);

  // Fills the tables as WarmStart does. `checkpoint` is the absolute path of another run's, or the
  // name of one of this run's. Plugins will see `earlier_steps` added to each step's number.
  // REQUIRES: the servers have just been reset.
  Status Inherit(const std::string& checkpoint, uint64_t earlier_steps);

 private:
  std::unique_ptr<Stores> stores_;
};

}  // namespace psctl
