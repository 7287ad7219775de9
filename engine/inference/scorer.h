#pragma once

#include "engine/batch/unknown_ids.h"
#include "engine/graph/executor.h"
#include "engine/model/objective.h"

namespace psctl {

// Names a row's predictions: each head, and then a name like "buy|click" for each head that is
// conditional on another.
std::vector<std::string> OutputNames(const Job& job);

// Turns a net's outputs[rows][heads] into predictions[rows][outputs], and appends those. Returns
// the logits, as from `objective`. Fails if an output is not finite.
Result<std::span<const float>> AppendPredictions(const Job& job, std::span<const float> outputs,
                                                 Objective& objective,
                                                 std::vector<double>* predictions);

// Runs batches through a net. The caller supplies the embedding rows and the weights. Not
// thread-safe.
class Scorer {
 public:
  static constexpr size_t kBatchRows = 512;  // The batch size for callers that read files.

  // A slice of a large request ends with the row that brings it to this many ids.
  static constexpr size_t kSliceKeys = 64 << 10;

  // `job` and `graph` must outlive this.
  Scorer(const Job& job, size_t phase, const Graph& graph)
      : job_(job), executor_(graph, job, phase), objective_(job), step_(job) {}

  // To score: fill batch(), call NumberKeys, fill the rows of the tables that it returns, and call
  // Score.
  Rows& batch() { return step_.batch; }
  std::vector<TableStep>& NumberKeys();

  // Returns predictions[rows][outputs], valid until the next call.
  Result<std::span<const double>> Score(const DenseValues& net);

  // The net's outputs in the last call of Score, as [rows][heads].
  std::span<const float> outputs() const { return outputs_; }
  // The logits of the last call of Score, as [rows][heads].
  std::span<const float> logits() const { return logits_; }
  // The batch and keys of the last call of Score.
  const Step& step() const { return step_; }

  // Returns and resets the id counts of the batches scored so far.
  IdCounts TakeIdCounts() { return std::exchange(id_counts_, {}); }

 private:
  const Job& job_;
  Executor executor_;
  Objective objective_;
  Step step_;
  std::span<const float> outputs_;
  std::span<const float> logits_;
  IdCounts id_counts_;
  std::vector<double> predictions_;
};

}  // namespace psctl
