#include "engine/table/dense_table.h"

#include <algorithm>
#include <array>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED void Scale(const float* from, size_t count, float factor, float* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] = from[i] * factor;
}

}  // namespace

DenseTable::DenseTable(std::shared_ptr<const Optimizer> optimizer, size_t weight_count,
                       std::vector<double> norm_decays, Partition partition)
    : optimizer_(std::move(optimizer)),
      total_(weight_count),
      begin_(partition.WeightsBegin(weight_count)),
      block_state_(optimizer_->StateWidth(kBlockWeights)),
      weights_(partition.WeightsEnd(weight_count) - begin_),
      norm_decays_(std::move(norm_decays)),
      norm_stats_(partition.NormStatsSize(norm_decays_.size())) {
  const size_t rest = weights_.size() % kBlockWeights;
  states_.resize(weights_.size() / kBlockWeights * block_state_ +
                 (rest > 0 ? optimizer_->StateWidth(rest) : 0));
  for (size_t first = begin(); first < end(); first += kBlockWeights) {
    optimizer_->Init(BlockWeights(first).size(), BlockState(first).data());
  }
}

bool DenseTable::HoldsBlocks(size_t first, size_t count) const {
  return first >= begin() && first <= end() && count <= end() - first &&
         first % kBlockWeights == 0 && (count % kBlockWeights == 0 || first + count == end());
}

std::span<float> DenseTable::BlockWeights(size_t first) {
  return Weights(first, std::min(kBlockWeights, end() - first));
}

std::span<float> DenseTable::BlockState(size_t first) {
  const std::span<float> rest =
      std::span(states_).subspan((first - begin_) / kBlockWeights * block_state_);
  return end() - first < kBlockWeights ? rest : rest.first(block_state_);
}

Status DenseTable::Update(size_t first, std::span<const float> sums, size_t examples,
                          const psctl_step& step) {
  alignas(64) std::array<float, kBlockWeights> mean;
  for (size_t done = 0; done < sums.size(); done += kBlockWeights) {
    const std::span<float> weights = BlockWeights(first + done);
    Scale(&sums[done], weights.size(), 1 / static_cast<float>(examples), mean.data());
    PSCTL_TRY(optimizer_->Update(step, weights.size(), weights.data(),
                                 BlockState(first + done).data(), mean.data()));
  }
  return {};
}

void DenseTable::UpdateNormStats(size_t first, std::span<const double> increments) {
  for (size_t i = 0; i < increments.size(); ++i) {
    norm_stats_[first + i] = norm_decays_[first + i] * norm_stats_[first + i] + increments[i];
  }
}

}  // namespace psctl
