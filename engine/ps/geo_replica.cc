#include "engine/ps/geo_replica.h"

#include <algorithm>
#include <cmath>

#include "engine/model/net_graph.h"
#include "engine/ps/geo_rows.h"
#include "engine/ps/optimizer_states.h"
#include "engine/table/dense_table.h"

namespace psctl {
namespace {

class GeoReplica final : public Parameters {
 public:
  GeoReplica(const Job& job, WorkerChannel channel)
      : job_(job), nets_(job.phases.size()), channel_(std::move(channel)) {
    for (size_t index = 0; index < job.tables.size(); ++index) {
      tables_.emplace_back(job.tables[index], index);
    }
  }

  // No prefetching: the previous step may still change the rows that this one needs.
  Status Request(Step* step) override {
    requested_ = step;
    return {};
  }

  void Prefetch(size_t table, std::span<const uint64_t> keys) override {
    channel_.QueuePrefetch(table, keys);
  }

  Status Await(size_t phase, DenseValues* dense) override {
    if (batches_ == job_.train.push_every) {
      Send();
      PSCTL_TRY(channel_.DrainInPace());
    }
    const bool pulls_net = batches_++ == 0 && dense != nullptr;
    for (size_t i = 0; i < tables_.size(); ++i) {
      const auto missing = tables_[i].PullMissing(*channel_, requested_->tables[i]);
      if (trained_phase_ && Trains(phase, i)) tables_[i].states().PullMissing(*channel_, missing);
    }
    if (pulls_net) {
      proto::Request request;
      request.set_target(static_cast<uint32_t>(phase));
      channel_->PullDense(request, dense);
    }
    PSCTL_TRY(channel_->Drain());
    for (size_t i = 0; i < tables_.size(); ++i) {
      tables_[i].Fill(&requested_->tables[i]);
      tables_[i].states().Fill();
    }
    if (pulls_net) {
      Adopt(phase, *dense);
    } else if (dense != nullptr) {
      DenseTable& net = *nets_[phase];
      std::ranges::copy(net.weights(), dense->weights.begin());
      std::ranges::copy(net.norm_stats(), dense->norm_stats.begin());
    }
    return {};
  }

  Status Push(size_t phase, const Step& step, const DenseValues& gradients) override {
    const Phase& spec = job_.phases[phase];
    const psctl_step moment =
        MakeStep(job_.seed, step.earlier_steps + step.number, step.day, step.rate_scale);
    if (!trained_phase_) PSCTL_TRY(BeginTraining(phase, step));
    push_ = PushRequest(phase, step);
    for (size_t i = 0; i < tables_.size(); ++i) {
      if (Trains(phase, i)) PSCTL_TRY(tables_[i].Train(step.tables[i], moment));
    }
    // Only the servers have all rows. The penalty is scaled as the changes that it opposes are.
    channel_.QueueDecay(phase, step, Share());
    if (!spec.trains_dense) return {};
    nets_[phase]->UpdateNormStats(0, gradients.norm_stats);
    for (size_t i = 0; i < gradients.norm_stats.size(); ++i) {
      changes_.norm_stats[i] += gradients.norm_stats[i];
    }
    return nets_[phase]->Update(0, gradients.weights, step.batch.count, moment);
  }

  Status Flush() override {
    Send();
    if (const std::optional<size_t> phase = std::exchange(trained_phase_, std::nullopt)) {
      for (GeoRows& table : tables_) table.states().PutBack(*channel_);
      if (job_.phases[*phase].trains_dense) PushNetState(*channel_, job_, *phase, *nets_[*phase]);
    }
    return channel_.EndPhaseRun();
  }

 private:
  bool Trains(size_t phase, size_t table) const {
    return job_.phases[phase].pushes[table] != Phase::Push::kNone;
  }

  // Pulls the optimizer states. This waits for the first push, because until then the phase run
  // might only be scoring.
  Status BeginTraining(size_t phase, const Step& step) {
    trained_phase_ = phase;
    for (size_t i = 0; i < tables_.size(); ++i) {
      if (Trains(phase, i)) tables_[i].states().PullMissing(*channel_, step.tables[i].keys());
    }
    if (job_.phases[phase].trains_dense) PullNetState(*channel_, job_, phase, nets_[phase].get());
    PSCTL_TRY(channel_->Drain());
    for (GeoRows& table : tables_) table.states().Fill();
    return {};
  }

  void Adopt(size_t phase, const DenseValues& values) {
    if (nets_[phase] == nullptr) {
      nets_[phase] =
          std::make_unique<DenseTable>(job_.phases[phase].optimizer, values.weights.size(),
                                       TrainingGraph(job_, phase).shape.NormDecays(), Partition());
    }
    std::ranges::copy(values.weights, nets_[phase]->weights().begin());
    std::ranges::copy(values.norm_stats, nets_[phase]->norm_stats().begin());
    changes_.weights = values.weights;
    changes_.norm_stats.assign(values.norm_stats.size(), 0);
  }

  // The workers' changes are partly correlated and partly independent. Their mean would learn
  // slowly and their sum would overshoot, so each is scaled by 1 / sqrt(workers).
  float Share() const { return 1 / std::sqrt(static_cast<float>(job_.CountWorkers())); }

  void Send() {
    const float share = Share();
    proto::Request request = push_.value_or(proto::Request());
    const Phase& phase = job_.phases[request.target()];
    request.set_differences(true);
    for (size_t i = 0; i < tables_.size(); ++i) {
      request.set_add_counts(phase.pushes[i] == Phase::Push::kGradientsAndCounts);
      tables_[i].Send(*channel_, request, share);
    }
    if (push_ && phase.trains_dense) {
      const std::span<const float> now =
          nets_[request.target()]->Weights(0, changes_.weights.size());
      for (size_t i = 0; i < now.size(); ++i) {
        changes_.weights[i] = share * (now[i] - changes_.weights[i]);
      }
      channel_->PushDense(request, changes_);
    }
    if (push_) channel_.NotePush();
    push_.reset();
    batches_ = 0;
  }

  const Job& job_;
  std::vector<GeoRows> tables_;
  std::vector<std::unique_ptr<DenseTable>> nets_;  // By phase. Null until the phase has run.
  // Holds the weights as they were pulled, until Send turns them into differences.
  DenseValues changes_;
  Step* requested_ = nullptr;
  std::optional<size_t> trained_phase_;  // Set by the first push of a phase run.
  size_t batches_ = 0;                   // Since the last exchange.
  // The request for the latest of those batches, if they were trained.
  std::optional<proto::Request> push_;
  WorkerChannel channel_;  // Last, because it may point into the other members.
};

}  // namespace

std::unique_ptr<Parameters> NewGeoReplica(const Job& job, WorkerChannel channel) {
  return std::make_unique<GeoReplica>(job, std::move(channel));
}

}  // namespace psctl
