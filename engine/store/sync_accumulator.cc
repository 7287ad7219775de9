#include "engine/store/sync_accumulator.h"

#include "engine/input/pass.h"

namespace psctl {

SyncAccumulator::SyncAccumulator(Store& store, size_t workers) : store_(store), workers_(workers) {
  for (Held& held : workers_) held.tables.resize(store.job().tables.size());
}

Status SyncAccumulator::HoldRows(size_t worker, size_t table, const PushView& push) {
  SparsePush& held = workers_[worker].tables[table];
  if (held.view().keys.size() + push.keys.size() > Pass::kMaxKeysPerBatch) {
    return Failed("worker {} pushed more than {} keys in a step", worker, Pass::kMaxKeysPerBatch);
  }
  held.Append(push);
  return {};
}

void SyncAccumulator::HoldWeights(size_t worker, size_t phase, size_t first,
                                  std::span<const float> sums) {
  const DenseTable& net = store_.net(phase);
  AlignedFloats& held = workers_[worker].dense.weights;
  held.resize(net.end() - net.begin());
  std::copy(sums.begin(), sums.end(), held.data() + (first - net.begin()));
}

void SyncAccumulator::HoldNormStats(size_t worker, size_t phase, size_t first,
                                    std::span<const double> increments) {
  std::vector<double>& held = workers_[worker].dense.norm_stats;
  held.resize(store_.net(phase).norm_stats().size());
  std::copy(increments.begin(), increments.end(), held.data() + first);
}

Status SyncAccumulator::ApplyRows(size_t phase, size_t table, const psctl_step& step) {
  for (const Held& held : workers_) merger_.Add(held.tables[table].view());
  const PushView push = merger_.Finish(store_.table(table).layout());
  if (push.keys.empty()) return {};
  const bool counts = store_.job().phases[phase].pushes[table] == Phase::Push::kGradientsAndCounts;
  return store_.table(table).Push(push, step, counts);
}

Status SyncAccumulator::ApplyDense(size_t phase, const psctl_step& step, size_t examples) {
  DenseTable& net = store_.net(phase);
  DenseValues* total = nullptr;
  for (Held& held : workers_) {
    const auto& [weights, norm_stats] = held.dense;
    if (weights.empty() && norm_stats.empty()) continue;
    if (examples == 0 || weights.size() != net.end() - net.begin() ||
        norm_stats.size() != net.norm_stats().size()) {
      return Failed("a worker's push does not fit the step");
    }
    if (total == nullptr) {
      total = &held.dense;
      continue;
    }
    total->Add(held.dense);
  }
  if (total == nullptr) return {};
  net.UpdateNormStats(0, total->norm_stats);
  return net.Update(net.begin(), total->weights, examples, step);
}

Status SyncAccumulator::Apply(size_t phase, const psctl_step& step, size_t examples) {
  Status status = ApplyDense(phase, step, examples);
  for (size_t table = 0; status.ok() && table < store_.job().tables.size(); ++table) {
    status = ApplyRows(phase, table, step);
  }
  if (status.ok()) status = store_.Decay(phase, step, examples);
  for (Held& held : workers_) {
    for (SparsePush& push : held.tables) push.Clear();
    held.dense.weights.clear();
    held.dense.norm_stats.clear();
  }
  return status;
}

}  // namespace psctl
