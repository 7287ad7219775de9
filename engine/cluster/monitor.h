#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "engine/ps/hosted_server.h"

namespace httplib {
class Server;
}

namespace psctl {

// Answers GET /metrics and GET /healthz for the servers of this process, until it is destroyed.
class Monitor {
 public:
  // `job` and the servers must outlive the result.
  static Result<std::unique_ptr<Monitor>> Start(const Address& address, const Job& job,
                                                std::vector<const HostedServer*> servers);
  ~Monitor();

 private:
  Monitor();

  const std::unique_ptr<httplib::Server> http_;
  std::thread thread_;
};

}  // namespace psctl
