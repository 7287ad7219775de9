// What a launcher and the environment say about this process. man/psctl-cluster.7.md lists the
// variables.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/base/file_system.h"
#include "engine/job/job.h"

namespace psctl {

// Returns none for a variable that is unset or empty.
using Variables = std::function<std::optional<std::string>(const char* name)>;

struct Launch {
  // Also puts the number of trainers and PSCTL_SERVERS into `cluster`. `index` is from the command
  // line, and comes first. Every fault is kInvalidArgument.
  static Result<Launch> Read(const Variables& variables, std::optional<size_t> index,
                             bool collective, ClusterSpec* cluster);

  size_t rank = 0;
  size_t local_rank = 0;  // On its machine; as `rank`, if no launcher says.
  bool is_mpi = false;

  // Where others reach the servers that this process hosts, and where those listen.
  std::string host = "127.0.0.1";
  std::string listen_host = "127.0.0.1";
};

// Puts PSCTL_SERVERS into `cluster`.
Status ReadServers(const Variables& variables, ClusterSpec* cluster);

}  // namespace psctl
