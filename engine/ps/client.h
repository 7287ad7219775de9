// The two kinds of client of a job's servers: each worker's, and the one that directs the run.
#pragma once

#include <memory>
#include <string>

#include "engine/checkpoint/manifest.pb.h"
#include "engine/model/parameters.h"
#include "engine/ps/channel.h"

namespace psctl {

// `job` must outlive the result. Destroying it ends any sync step that waits for this worker.
Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker);

// Each call returns once all servers are done. REQUIRES: no worker has a push under way.
class Director {
 public:
  static Result<Director> Connect(const Cluster& cluster);

  Status SetNet(size_t phase, const DenseValues& values);
  Status EndDay(uint64_t step);

  // Has the servers write their parts, and lists them in `manifest`, which is from NewManifest.
  Status Save(const std::string& directory, proto::Manifest* manifest);

  // REQUIRES: the servers are new, and the checkpoint fits their job.
  Status Load(const std::string& directory) { return Read(proto::Request::LOAD, directory); }

  // Fills the tables as WarmStart does. REQUIRES: the servers are new.
  Status Inherit(const std::string& directory) { return Read(proto::Request::INHERIT, directory); }

 private:
  explicit Director(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}
  Status Read(proto::Request::Op op, const std::string& directory);

  std::unique_ptr<Channel> channel_;
};

}  // namespace psctl
