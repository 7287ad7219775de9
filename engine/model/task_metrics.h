#pragma once

#include "engine/features/rows.h"
#include "engine/metrics/metrics.h"
#include "engine/metrics/numeric_metrics.h"

namespace psctl {

// Accumulates the metrics that suit a head's task. All calls on one object are for the same head.
class TaskMetrics {
 public:
  // Adds an example, whose `score` is as from ScoreOf. Returns its log loss, or 0 if the head is
  // numeric.
  double Add(const Head& head, double score, double label, double weight);

  // Adds a row of a batch, unless it lacks the head's label. `logits` are that row's. Returns as
  // Add does.
  double AddRow(const Job& job, size_t head, const Rows& rows, size_t row, const float* logits);

  // These four are as in Metrics.
  void Expect(float logit) const { probabilities_.Expect(logit); }
  void Merge(const TaskMetrics& other);
  void PackInto(std::string* out) const;
  Status MergePacked(std::string_view* in);

  Scores Compute(const Head& head) const {
    return head.IsNumeric() ? numbers_.Compute() : probabilities_.Compute();
  }

 private:
  Metrics probabilities_;
  NumericMetrics numbers_;
};

}  // namespace psctl
