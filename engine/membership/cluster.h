#pragma once

#include <functional>
#include <vector>

#include "engine/rpc/transport.h"

namespace psctl {

// How to reach a job's servers.
struct Cluster {
  Transport* transport = nullptr;
  std::vector<Address> servers;  // Numeric addresses, not host names.
  uint64_t generation = 0;

  // Returns a failure once the generation has ended. Channels poll it while they wait, from any
  // thread.
  std::function<Status()> check = nullptr;
};

}  // namespace psctl
