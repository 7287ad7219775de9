#include "engine/ps/server_backend.h"

#include "engine/ps/message_relay.h"
#include "engine/ps/optimizer_states.h"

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

// The nets of a job that has a single worker.
class NetsOnServers final : public NetStore {
 public:
  NetsOnServers(const Job& job, std::unique_ptr<Channel> channel)
      : job_(job), channel_(std::move(channel)) {}

  Status ReadState(size_t phase, OptimizerState* state) override {
    DenseTable net = NewTable(phase, state->weight_count);
    PullNetState(*channel_, job_, phase, &net);
    PSCTL_TRY(channel_->Drain());
    state->ReadFrom(net);
    return {};
  }

  Status Write(size_t phase, const DenseValues& values, const OptimizerState& state) override {
    proto::Request request;
    request.set_target(static_cast<uint32_t>(phase));
    channel_->SetDense(request, values);
    PSCTL_TRY(channel_->Drain());
    DenseTable net = NewTable(phase, state.weight_count);
    state.WriteTo(&net);
    PushNetState(*channel_, job_, phase, net);
    return channel_->Drain();
  }

 private:
  DenseTable NewTable(size_t phase, size_t weight_count) const {
    return DenseTable(job_.phases[phase].optimizer, weight_count, {}, {});
  }

  const Job& job_;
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

  Result<WorkerLinks> ConnectWorker(size_t worker, Device* device) override {
    PSCTL_ASSIGN(auto parameters,
                 psctl::ConnectWorker(cluster_, job_, rank_ * job_.train.workers + worker));
    WorkerLinks links = {std::move(parameters)};
    // Geo mode and push_every give the net other updates than one for each step.
    if (device != nullptr && job_.CountWorkers() == 1 && job_.train.push_every == 1 &&
        job_.train.mode != TrainSpec::Mode::kGeo) {
      PSCTL_ASSIGN(auto channel, Channel::Open(cluster_));
      links.nets = std::make_unique<NetsOnServers>(job_, std::move(channel));
    }
    return links;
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
