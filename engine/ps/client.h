// The two kinds of client of a job's servers: each worker's, and the one that directs the run.
#pragma once

#include <memory>
#include <string>

#include "engine/checkpoint/checkpoint.h"
#include "engine/export/model.pb.h"
#include "engine/model/parameters.h"
#include "engine/ps/channel.h"

namespace psctl {

// `worker` counts those of all trainers. `job` must outlive the result. Destroying it ends any wait
// for this worker.
Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker);

// Lists the parts that one server has saved.
Status AddParts(const proto::Reply& reply, proto::Manifest* manifest);

// Each call returns once all servers are done. REQUIRES: no worker has a push under way.
class Director {
 public:
  static Result<Director> Connect(const Cluster& cluster);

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
  // if that is damaged, this fails as kCorruption, and the director can still be used.
  Status Publish(const std::string& directory, const std::string& parent,
                 proto::ModelManifest* manifest);

  // These two need servers that have just been reset. The first reads one of the run's checkpoints,
  // which must fit the job, and the second fills the tables as WarmStart does.
  Status Load(const Checkpoint& checkpoint);
  Status Inherit(const std::string& directory);

 private:
  explicit Director(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

  std::unique_ptr<Channel> channel_;
};

}  // namespace psctl
