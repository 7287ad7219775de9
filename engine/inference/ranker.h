#pragma once

#include "engine/features/shared_part.h"
#include "engine/graph/ranking_executor.h"
#include "engine/inference/model.h"

namespace psctl {

// Scores candidates that share some of their columns, and looks up and computes what they share
// only once. Not thread-safe.
class Ranker {
 public:
  // `model` must outlive this.
  explicit Ranker(const Model& model)
      : model_(model), objective_(model.job()), shared_(model.job()), slice_(model.job()) {}

  // Scores all the candidates with one version of the model, in slices, so that the net's buffers
  // stay small. The predictions are in the candidates' order, and valid until the next call. Fails
  // as Model::Score does. REQUIRES: the candidates' rows were built with `shared`.
  Result<Model::Scored> Score(const SharedPart& shared, const Rows& candidates);

  // Returns and resets the id counts. A shared id counts once for each call of Score.
  IdCounts TakeIdCounts() { return std::exchange(id_counts_, {}); }

 private:
  // Returns the version that scored the candidates, or null if a delta went live meanwhile.
  Result<std::shared_ptr<const Model::Version>> TryToScore(const Rows& candidates);

  const Model& model_;
  Objective objective_;
  Step shared_;
  Step slice_;

  // It is kept for as long as requests share the same features.
  std::unique_ptr<RankingExecutor> executor_;
  std::vector<bool> shared_features_;

  std::vector<double> predictions_;
  IdCounts id_counts_;
};

}  // namespace psctl
