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
  // Reads the launcher's variables. It also stores the number of trainers and PSCTL_SERVERS in
  // `cluster`. `index` is the rank given on the command line, and takes precedence. Every failure
  // is kInvalidArgument.
  static Result<Launch> Read(const Variables& variables, std::optional<size_t> index,
                             bool collective, ClusterSpec* cluster);

  size_t rank = 0;
  size_t local_rank = 0;  // The rank on this machine. Equals `rank` if no launcher gives it.
  bool is_mpi = false;

  // The host name by which other processes reach the servers that this process hosts.
  std::string host = "127.0.0.1";
  // The address on which those servers listen.
  std::string listen_host = "127.0.0.1";
};

// Puts PSCTL_SERVERS into `cluster`.
Status ReadServers(const Variables& variables, ClusterSpec* cluster);

}  // namespace psctl
