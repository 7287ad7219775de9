#include "engine/cluster/cluster_node.h"

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/job/subsets.h"

namespace psctl {

ClusterNode::ClusterNode(FileSystem& files, const std::string& run)
    : files_(files), folder_(JoinPath(run, "servers")) {}

Result<std::unique_ptr<ClusterNode>> ClusterNode::Start(Transport& transport, Logger& logger,
                                                        const Server::Options& options,
                                                        const ProcessInfo& process,
                                                        const TrainerStatus& status) {
  const Job& job = options.job;
  std::unique_ptr<ClusterNode> node(new ClusterNode(options.files, options.run));
  std::vector<Address> addresses = job.cluster.addresses;
  if (addresses.empty()) {
    PSCTL_TRY(node->Host(transport, logger, options, process.launch));
    node->uses_address_files_ = process.mpi == nullptr && job.cluster.trainers > 1;
    std::unique_ptr<Group> group = std::make_unique<GroupOfOne>();
    if (process.mpi != nullptr) {
      PSCTL_ASSIGN(group, process.mpi->NewGroup());
    }
    PSCTL_ASSIGN(addresses, node->GatherAddresses(*group));
    if (process.mpi != nullptr) PSCTL_TRY(process.mpi->Finish());
    for (const auto& server : node->servers_) {
      if (node->uses_address_files_) PSCTL_TRY(node->WriteAddress(*server));
    }
  }
  if (process.monitor) {
    std::vector<const HostedServer*> servers;
    for (const auto& server : node->servers_) servers.push_back(server.get());
    PSCTL_ASSIGN(node->monitor_,
                 Monitor::Start(*process.monitor, job, std::move(servers), &status));
  }
  const auto locate = [self = node.get(), addresses](size_t server) -> Result<Address> {
    return self->uses_address_files_ ? self->Locate(server) : addresses[server];
  };
  const auto restore = [self = node.get()](bool admitted) { self->RestoreAddresses(admitted); };
  PSCTL_ASSIGN(node->membership_, MembershipClient::Start(
                                      transport, {.servers = job.cluster.CountServers(),
                                                  .locate = locate,
                                                  .addresses_are_fixed = !node->uses_address_files_,
                                                  .while_waiting = restore,
                                                  .deadline = {job.cluster.deadline_seconds},
                                                  .rank = process.launch.rank,
                                                  .trainers = job.cluster.trainers,
                                                  .settings = DescribeFor(Peer::kServer, job),
                                                  .logger = &logger}));
  return node;
}

ClusterNode::~ClusterNode() {
  membership_.reset();
  for (const auto& server : servers_) {
    while (server->membership().outcome() && !server->membership().AwaitClosing()) continue;
    if (!uses_address_files_) continue;
    // By now, a process that has replaced this one may own the file.
    if (auto found = ReadAddress(server->index()); found.ok() && *found == OwnAddress(*server)) {
      static_cast<void>(files_.Remove(AddressFile(server->index())));
    }
  }
  // Succeeds only once the folder is empty.
  if (uses_address_files_) static_cast<void>(files_.Remove(folder_));
}

Status ClusterNode::Host(Transport& transport, Logger& logger, Server::Options options,
                         const Launch& launch) {
  const ClusterSpec& cluster = options.job.cluster;
  host_ = launch.host;
  for (size_t i = 0; i < cluster.servers; ++i) {
    options.partition = {launch.rank * cluster.servers + i, cluster.CountServers()};
    PSCTL_ASSIGN(auto server,
                 HostedServer::Start(transport, logger, {launch.listen_host, 0}, options));
    servers_.push_back(std::move(server));
  }
  return {};
}

Result<std::vector<Address>> ClusterNode::GatherAddresses(Group& group) const {
  std::vector<std::string> own;
  for (const auto& server : servers_) {
    own.push_back(OwnAddress(*server).ToString());
  }
  PSCTL_ASSIGN(const Group::Messages all, group.AllGather(Join(own, ",")));
  return ParseAddressList(Join(all, ","));
}

std::string ClusterNode::AddressFile(size_t server) const {
  return JoinPath(folder_, std::to_string(server));
}

Address ClusterNode::OwnAddress(const HostedServer& server) const {
  return {host_, server.address().port};
}

// Fails as kNotFound only if there is no file.
Result<Address> ClusterNode::ReadAddress(size_t server) const {
  constexpr size_t kMaxBytes = 1024;
  // Listing the folder makes a network file system refresh its cached entries.
  static_cast<void>(files_.List(folder_));
  const std::string path = AddressFile(server);
  auto text = ReadFile(files_, path, kMaxBytes);
  if (text.status().code() == Status::Code::kNotFound) {
    return NotFound("trainer {} has not written {}", server / servers_.size(), path);
  }
  PSCTL_TRY(text.status());
  return Address::Parse(Split(*text, '\n')[0]);
}

// This process's servers are not looked up in the files, which another process with the same rank
// may have overwritten.
Result<Address> ClusterNode::Locate(size_t server) const {
  for (const auto& own : servers_) {
    if (own->index() == server) return OwnAddress(*own);
  }
  return ReadAddress(server);
}

Status ClusterNode::WriteAddress(const HostedServer& server) {
  PSCTL_TRY(MakeDirectories(files_, folder_));
  return WriteFileAtomically(files_, AddressFile(server.index()),
                             OwnAddress(server).ToString() + "\n");
}

// A second process with this rank overwrites the address files when it starts. If it was started by
// mistake, the files must be restored, but if it has replaced this process, they must stay.
// `admitted` distinguishes the cases: it is true if the servers still accept this process.
void ClusterNode::RestoreAddresses(bool admitted) {
  if (!uses_address_files_) return;
  for (const auto& server : servers_) {
    auto found = ReadAddress(server->index());
    const bool missing = found.status().code() == Status::Code::kNotFound;
    const bool right = found.ok() && *found == OwnAddress(*server);
    // After a failure, the next call tries again.
    if (missing || (admitted && !right)) static_cast<void>(WriteAddress(*server));
  }
}

Status Serve(Transport& transport, Logger& logger, const Server::Options& options,
             const Address& address, const std::optional<Address>& monitor,
             const std::atomic<bool>& stop) {
  PSCTL_ASSIGN(const auto server, HostedServer::Start(transport, logger, address, options));
  std::unique_ptr<Monitor> watching;
  if (monitor) {
    PSCTL_ASSIGN(watching, Monitor::Start(*monitor, options.job, {server.get()}));
  }
  logger.Info(fmt::format("server {} of {} listens on {}", server->index(), options.partition.count,
                          server->address().ToString()));
  while (!server->membership().AwaitClosing()) {
    // An updater's job never ends by itself, so a stop is a normal exit. Its clients may wait for
    // the server to come back.
    if (stop && options.job.is_updater) return {};
    if (stop && !server->membership().outcome() && server->membership().RequestStop()) {
      return Stopped("server {} was stopped", server->index());
    }
  }
  return server->membership().outcome().value_or(Status());
}

}  // namespace psctl
