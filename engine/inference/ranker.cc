#include "engine/inference/ranker.h"

#include <algorithm>

namespace psctl {
namespace {

// A slice has about this many pairs of a candidate and a shared item, so that the values of an
// attention layer stay in the processor's cache.
constexpr size_t kSliceItems = 4096;

}  // namespace

Result<Model::Scored> Ranker::Score(const SharedPart& shared, const Rows& candidates) {
  const Job& job = model_.job();
  if (executor_ == nullptr || shared_features_ != shared.features) {
    executor_ = std::make_unique<RankingExecutor>(model_.graph(), job, 0, shared.features);
    shared_features_ = shared.features;
  }
  shared_.batch.Clear();
  shared_.batch.AddRow(shared.row, 0);
  shared_.NumberKeys(job);
  std::shared_ptr<const Model::Version> version;
  while (version == nullptr) {
    PSCTL_ASSIGN(version, TryToScore(candidates));
  }
  return Model::Scored{predictions_, version};
}

Result<std::shared_ptr<const Model::Version>> Ranker::TryToScore(const Rows& candidates) {
  const Job& job = model_.job();
  IdCounts ids;
  predictions_.clear();
  PSCTL_ASSIGN(auto version, model_.Pull(shared_.tables));
  CountUnknownIds(job, shared_, &ids);
  PSCTL_TRY(executor_->Begin(shared_, version->net));

  const size_t most_rows = std::clamp<size_t>(
      kSliceItems / std::max<size_t>(executor_->CountSharedItems(), 1), 1, Scorer::kBatchRows);
  Rows& slice = slice_.batch;
  for (size_t row = 0; row < candidates.count;) {
    slice.Clear();
    while (row < candidates.count && slice.count < most_rows &&
           slice.keys.size() < Scorer::kSliceKeys) {
      slice.AddRow(candidates, row++);
    }
    slice_.NumberKeys(job);
    PSCTL_ASSIGN(const auto now, model_.Pull(slice_.tables));
    if (now != version) return std::shared_ptr<const Model::Version>();
    CountUnknownIds(job, slice_, &ids);
    PSCTL_ASSIGN(const std::span<const float> outputs, executor_->Forward(slice_));
    PSCTL_TRY(AppendPredictions(job, outputs, objective_, &predictions_).status());
  }
  AddIdCounts(ids, &id_counts_);
  return version;
}

}  // namespace psctl
