#pragma once

#include <memory>

#include "engine/membership/membership_server.h"
#include "engine/ps/server.h"

namespace psctl {

// A parameter server and its membership server. They listen on threads of this process until the
// object is destroyed.
class HostedServer {
 public:
  // All references must outlive the result.
  static Result<std::unique_ptr<HostedServer>> Start(Transport& transport, Logger& logger,
                                                     const Address& address,
                                                     const Server::Options& options);

  size_t index() const { return index_; }
  Address address() const { return listener_->address(); }
  MembershipServer& membership() { return membership_; }
  const MembershipServer& membership() const { return membership_; }
  const ServerStats& stats() const { return stats_; }

 private:
  HostedServer(Logger& logger, const Server::Options& options, std::unique_ptr<UpdaterRun> run)
      : index_(options.partition.index),
        stats_(options.job.tables.size()),
        server_(options, std::move(run), stats_),
        membership_(options.job, options.partition, logger, stats_, server_.fence()) {}

  const size_t index_;
  ServerStats stats_;
  Server server_;
  MembershipServer membership_;
  std::unique_ptr<Listener> listener_;  // Last, so that it stops first.
};

}  // namespace psctl
