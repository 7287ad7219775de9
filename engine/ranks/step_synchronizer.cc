#include "engine/ranks/step_synchronizer.h"

namespace psctl {
namespace {

class PlacedNets final : public NetStore {
 public:
  explicit PlacedNets(std::span<PlacedNet> nets) : nets_(nets) {}

  Status ReadState(size_t phase, OptimizerState* state) override {
    return nets_[phase].ReadState(state);
  }

  Status Write(size_t phase, const DenseValues& values, const OptimizerState& state) override {
    return nets_[phase].Write(values, state);
  }

 private:
  const std::span<PlacedNet> nets_;
};

}  // namespace

class StepSynchronizer::WorkerParameters final : public Parameters {
 public:
  WorkerParameters(StepSynchronizer& synchronizer, WorkerSlot& slot)
      : synchronizer_(synchronizer), slot_(slot) {}
  ~WorkerParameters() override { synchronizer_.barrier_.Abort(); }

  Status Request(Step* step) override {
    slot_.requested = step;
    return {};
  }

  void Prefetch(size_t table, std::span<const uint64_t> keys) override {
    AppendAll(keys, &slot_.upcoming_keys[table]);
  }

  Status Await(size_t phase, DenseValues* dense) override {
    slot_.values = dense;
    return synchronizer_.barrier_.ArriveAndWait([=, this] { return synchronizer_.Pull(phase); });
  }

  Status Push(size_t phase, const Step& step, const DenseValues& gradients) override {
    slot_.pushed = &step;
    slot_.gradients = &gradients;
    return synchronizer_.barrier_.ArriveAndWait([=, this] { return synchronizer_.Push(phase); });
  }

  Status Flush() override { return {}; }

 private:
  StepSynchronizer& synchronizer_;
  WorkerSlot& slot_;
};

StepSynchronizer::StepSynchronizer(Store& store, const std::vector<NetShape>& shapes,
                                   std::unique_ptr<Collective> ranks)
    : store_(store),
      ranks_(std::move(ranks)),
      barrier_(store.job().train.workers),
      slots_(store.job().train.workers) {
  const Job& job = store.job();
  for (WorkerSlot& slot : slots_) slot.upcoming_keys.resize(job.tables.size());
  for (size_t index = 0; index < job.tables.size(); ++index) {
    tables_.push_back(PlacedTable::New(job.tables[index].placement, store.table(index), *ranks_));
  }
  for (size_t phase = 0; phase < shapes.size(); ++phase) {
    nets_.emplace_back(job, phase, shapes[phase], store.net(phase), *ranks_);
  }
}

std::unique_ptr<Parameters> StepSynchronizer::NewParameters(size_t worker) {
  return std::make_unique<WorkerParameters>(*this, slots_[worker]);
}

std::unique_ptr<NetStore> StepSynchronizer::NewNetStore() {
  PSCTL_CHECK(slots_.size() == 1);
  return std::make_unique<PlacedNets>(nets_);
}

// A rank needs the rows of every rank's keys: all in a replicated table, and its own in a split
// one.
Status StepSynchronizer::Prefetch(size_t table) {
  own_keys_.clear();
  for (WorkerSlot& slot : slots_) {
    AppendAll(slot.upcoming_keys[table], &own_keys_);
    slot.upcoming_keys[table].clear();
  }
  std::vector<size_t> sizes;
  PSCTL_TRY(ranks_->GatherCounts(own_keys_.size() * sizeof(uint64_t), &sizes));
  all_keys_.resize(Total(sizes) / sizeof(uint64_t));
  PSCTL_TRY(ranks_->AllGather(own_keys_.data(), all_keys_.data(), sizes));
  const Partition held = store_.HeldOfTable(table);
  std::erase_if(all_keys_, [held](uint64_t key) { return !held.OwnsShard(ShardOf(key)); });
  store_.table(table).Prefetch(all_keys_);
  return {};
}

Status StepSynchronizer::Pull(size_t phase) {
  for (size_t index = 0; index < tables_.size(); ++index) {
    if (store_.table(index).is_on_disk()) PSCTL_TRY(Prefetch(index));
    parts_.clear();
    for (const WorkerSlot& slot : slots_) parts_.push_back(&slot.requested->tables[index]);
    PSCTL_TRY(tables_[index]->Pull(parts_));
  }
  DenseValues* values = slots_[0].values;
  if (values == nullptr) return {};
  PSCTL_TRY(nets_[phase].Fetch(values));
  for (const WorkerSlot& slot : std::span(slots_).subspan(1)) *slot.values = *values;
  return {};
}

Status StepSynchronizer::PushNet(size_t phase, const psctl_step& moment) {
  size_t examples = 0;
  bool first = true;
  for (const WorkerSlot& slot : slots_) {
    examples += slot.pushed->batch.count;
    if (!slot.pushed->HasWork()) continue;
    if (std::exchange(first, false)) {
      sums_ = *slot.gradients;
    } else {
      sums_.Add(*slot.gradients);
    }
  }
  if (first) {
    sums_.weights.assign(slots_[0].gradients->weights.size(), 0);
    sums_.norm_stats.assign(slots_[0].gradients->norm_stats.size(), 0);
  }
  return nets_[phase].Update(&sums_, examples, moment);
}

Status StepSynchronizer::Decay(size_t phase, const psctl_step& moment) {
  if (!Store::Decays(store_.job(), phase)) return {};
  size_t examples = 0;
  for (const WorkerSlot& slot : slots_) examples += slot.pushed->batch.count;
  PSCTL_TRY(ranks_->GatherCounts(examples, &examples_of_ranks_));
  return store_.Decay(phase, moment, Total(examples_of_ranks_));
}

Status StepSynchronizer::Push(size_t phase) {
  const Phase& spec = store_.job().phases[phase];
  const psctl_step moment = store_.Moment(slots_[0].pushed->number, slots_[0].pushed->rate_scale);
  if (spec.trains_dense && !slots_[0].gradients->weights.empty()) PSCTL_TRY(PushNet(phase, moment));
  for (size_t index = 0; index < tables_.size(); ++index) {
    if (spec.pushes[index] == Phase::Push::kNone) continue;
    for (const WorkerSlot& slot : slots_) {
      if (slot.pushed->batch.count > 0) merger_.Add(slot.pushed->tables[index].push());
    }
    const PushView push = merger_.Finish(store_.table(index).layout());
    PSCTL_TRY(
        tables_[index]->Push(push, moment, spec.pushes[index] == Phase::Push::kGradientsAndCounts));
  }
  return Decay(phase, moment);
}

}  // namespace psctl
