#include "engine/ps/server_backend.h"

#include "engine/ps/message_relay.h"

namespace psctl {
namespace {

class Servers final : public AdminClient::Stores {
 public:
  explicit Servers(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

  Result<std::vector<proto::Reply>> AskAll(proto::Request& request) override {
    return channel_->AskAll(request);
  }

  Status SetNet(const proto::Request& request, const DenseValues& values) override {
    channel_->SetDense(request, values);
    return channel_->Drain();
  }

  Status GetNet(const proto::Request& request, DenseValues* values) override {
    channel_->PullDense(request, values);
    return channel_->Drain();
  }

 private:
  const std::unique_ptr<Channel> channel_;
};

class ServerBackend final : public TrainingBackend {
 public:
  ServerBackend(Cluster cluster, const Job& job, size_t rank)
      : cluster_(std::move(cluster)), job_(job), rank_(rank) {}

  Status Check() const override { return cluster_.check ? cluster_.check() : Status(); }

  Result<AdminClient> ConnectAdmin() override { return psctl::ConnectAdmin(cluster_); }

  Result<std::unique_ptr<Group>> ConnectGroup(Mailbox mailbox) override {
    return psctl::ConnectGroup(cluster_, mailbox, rank_, job_.cluster.trainers);
  }

  Result<WorkerLinks> ConnectWorker(size_t worker) override {
    PSCTL_ASSIGN(auto parameters,
                 psctl::ConnectWorker(cluster_, job_, rank_ * job_.train.workers + worker));
    return WorkerLinks{std::move(parameters)};
  }

 private:
  const Cluster cluster_;
  const Job& job_;
  const size_t rank_;
};

}  // namespace

Result<AdminClient> ConnectAdmin(const Cluster& cluster) {
  PSCTL_ASSIGN(auto channel, Channel::Open(cluster));
  return AdminClient(std::make_unique<Servers>(std::move(channel)));
}

std::unique_ptr<TrainingBackend> NewServerBackend(Cluster cluster, const Job& job, size_t rank) {
  return std::make_unique<ServerBackend>(std::move(cluster), job, rank);
}

}  // namespace psctl
