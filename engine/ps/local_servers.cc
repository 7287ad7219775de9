#include "engine/ps/local_servers.h"

#include "engine/ps/server.h"

namespace psctl {

Result<std::unique_ptr<LocalServers>> LocalServers::Start(FileSystem& files, Transport& transport,
                                                          const Job& job,
                                                          const std::vector<NetShape>& shapes) {
  auto local = std::make_unique<LocalServers>();
  local->cluster_ = {&transport, {}, 1};
  for (size_t index = 0; index < job.servers; ++index) {
    local->servers_.push_back(std::make_unique<Server>(
        files, job, shapes, Partition{index, job.servers}, local->cluster_.generation));
    PSCTL_ASSIGN(auto listener, transport.Listen({"127.0.0.1", 0}, local->servers_.back().get()));
    local->cluster_.servers.push_back(listener->address());
    local->listeners_.push_back(std::move(listener));
  }
  return local;
}

}  // namespace psctl
