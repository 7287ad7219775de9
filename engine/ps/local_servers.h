#pragma once

#include <memory>
#include <vector>

#include "engine/model/net_shape.h"
#include "engine/ps/channel.h"

namespace psctl {

// A job's servers as threads of this process, empty and listening on free loopback ports.
class LocalServers {
 public:
  // `files`, `transport` and `job` must outlive the result.
  static Result<std::unique_ptr<LocalServers>> Start(FileSystem& files, Transport& transport,
                                                     const Job& job,
                                                     const std::vector<NetShape>& shapes);

  const Cluster& cluster() const { return cluster_; }

 private:
  Cluster cluster_;
  std::vector<std::unique_ptr<Receiver>> servers_;
  std::vector<std::unique_ptr<Listener>> listeners_;  // Last, so that they stop first.
};

}  // namespace psctl
