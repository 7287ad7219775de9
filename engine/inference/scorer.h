#pragma once

#include "engine/batch/unknown_ids.h"
#include "engine/graph/executor.h"
#include "engine/model/objective.h"

namespace psctl {

// What a row's probabilities are of: each head, then "buy|click" for each that is given another.
std::vector<std::string> OutputNames(const Job& job);

// Takes batches through a net whose rows and weights come from elsewhere. For one thread at a time.
class Scorer {
 public:
  static constexpr size_t kBatchRows = 512;  // For those who cut files into batches.

  // `job` and `graph` must outlive this.
  Scorer(const Job& job, size_t phase, const Graph& graph)
      : job_(job), executor_(graph, job, phase), objective_(job), step_(job) {}

  // Fill the batch, then the rows of the tables that NumberKeys returns, then call Score.
  Rows& batch() { return step_.batch; }
  std::vector<TableStep>& NumberKeys();

  // Returns probabilities[rows][outputs], valid until the next call.
  Result<std::span<const double>> Score(const DenseValues& net);

  // These three are of that call, and the first two are [rows][heads].
  std::span<const float> outputs() const { return outputs_; }
  std::span<const float> logits() const { return logits_; }
  const Step& step() const { return step_; }

  // Of all batches since the last call of this.
  IdCounts TakeIdCounts() { return std::exchange(id_counts_, {}); }

 private:
  const Job& job_;
  Executor executor_;
  Objective objective_;
  Step step_;
  std::span<const float> outputs_;
  std::span<const float> logits_;
  IdCounts id_counts_;
  std::vector<double> probabilities_;
};

}  // namespace psctl
