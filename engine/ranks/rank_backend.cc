#include "engine/ranks/rank_backend.h"

#include <algorithm>

#include "engine/device/staged_collective.h"
#include "engine/job/subsets.h"

namespace psctl {
namespace {

bool SplitsLayers(const Job& job) {
  return std::ranges::any_of(job.phases,
                             [](const Phase& phase) { return phase.model.splits_layers; });
}

}  // namespace

RankBackend::RankBackend(Options options) : options_(std::move(options)) {
  if (options_.mpi == nullptr) return;
  heartbeat_.emplace(*options_.mpi, Deadline{options_.job.cluster.deadline_seconds});
}

Status RankBackend::Start() {
  const Job& job = options_.job;
  PSCTL_ASSIGN(const auto group, NewGroup([this] { return Check(); }));
  // When a job is stopped, rank 0 may save once more after the other ranks have ended. So a wait in
  // this group fails only if a rank is lost, and the group must exist before any rank can fail.
  PSCTL_ASSIGN(auto orders, NewGroup([this] { return heartbeat_->CheckAlive(); }));
  PSCTL_ASSIGN(const std::string settings, group->Broadcast(0, DescribeFor(Peer::kTrainer, job)));
  PSCTL_TRY(CheckSameSettings(Peer::kTrainer, job, settings, "rank 0"));
  // Rank 0 sends no admin command until every rank has come this far.
  PSCTL_TRY(group->Barrier());
  store_server_.emplace(options_.files, job, options_.shapes, options_.run, std::move(orders));
  return {};
}

Status RankBackend::End(const Status& outcome) {
  if (!heartbeat_) return outcome;
  // A failure that came from another rank already names that rank.
  const bool own = outcome.message() != Check().message();
  const size_t rank = options_.mpi->rank();
  const Status all = heartbeat_->End(
      !own ? outcome
      : outcome.code() == Status::Code::kStopped
          ? Stopped("rank {} was stopped", heartbeat_->StoppingRank().value_or(rank))
          : outcome.At(fmt::format("rank {}", rank)));
  // Rank 0 may have stopped for another rank, which `all` names.
  if (outcome.code() == Status::Code::kStopped && heartbeat_->StoppingRank()) PSCTL_TRY(all);
  PSCTL_TRY(outcome);
  PSCTL_TRY(all);
  PSCTL_TRY(store_server_->Shutdown());
  synchronizer_.reset();
  return options_.mpi->Finish();
}

Result<std::unique_ptr<Group>> RankBackend::NewGroup(const Collective::Check& check) const {
  if (options_.mpi != nullptr) return options_.mpi->NewGroup(check);
  return std::unique_ptr<Group>(std::make_unique<GroupOfOne>());
}

Result<std::unique_ptr<Group>> RankBackend::ConnectGroup(Mailbox /*mailbox*/) {
  return NewGroup([this] { return Check(); });
}

Result<std::unique_ptr<Collective>> RankBackend::NewCollective(Collective::Check check,
                                                               Device* device) {
  if (options_.mpi == nullptr) {
    return std::unique_ptr<Collective>(std::make_unique<CollectiveOfOne>());
  }
  if (device == nullptr) return options_.mpi->NewCollective(std::move(check));
  if (options_.mpi->encrypts()) {  // NCCL cannot.
    PSCTL_ASSIGN(auto on_host, options_.mpi->NewCollective(std::move(check)));
    return NewStagedCollective(*device, std::move(on_host));
  }
  PSCTL_ASSIGN(const auto group, NewGroup(check));
  std::string id;
  if (group->rank() == 0) {
    PSCTL_ASSIGN(id, options_.cuda->new_nccl_id());
  }
  PSCTL_ASSIGN(id, group->Broadcast(0, id));
  return options_.cuda->join_nccl({id, options_.gpu, group->rank(), group->size(),
                                   options_.job.cluster.deadline_seconds, std::move(check)});
}

Result<TrainingBackend::WorkerLinks> RankBackend::ConnectWorker(size_t worker, Device* device) {
  if (worker == 0) {
    synchronizer_.reset();
    PSCTL_ASSIGN(auto ranks, NewCollective([this] { return Check(); }));
    synchronizer_.emplace(store_server_->store(), options_.shapes, std::move(ranks));
  }
  WorkerLinks links = {synchronizer_->NewParameters(worker)};
  if (device != nullptr) links.nets = synchronizer_->NewNetStore();
  if (options_.mpi == nullptr || (device == nullptr && !SplitsLayers(options_.job))) return links;
  const auto check = [this]() -> Status {
    PSCTL_TRY(Check());
    return synchronizer_->Check();
  };
  PSCTL_ASSIGN(links.peers, NewCollective(check, device));
  return links;
}

}  // namespace psctl
