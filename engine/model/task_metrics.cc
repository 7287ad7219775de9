#include "engine/model/task_metrics.h"

#include "engine/base/packing.h"
#include "engine/model/loss.h"

namespace psctl {

double TaskMetrics::Add(const Head& head, double score, double label, double weight) {
  if (!head.IsNumeric()) return probabilities_.Add(static_cast<float>(score), label, weight);
  numbers_.Add({label, score, NumericLoss(head, score, label),
                NumericLoss(head, head.scale().center, label), weight});
  return 0;
}

double TaskMetrics::AddRow(const Job& job, size_t head, const Rows& rows, size_t row,
                           const float* logits) {
  const std::optional<double> label = LabelOf(job, head, rows, row);
  if (!label) return 0;
  return Add(job.heads[head], ScoreOf(job, head, logits), *label, ExampleWeight(job, rows, row));
}

void TaskMetrics::Merge(const TaskMetrics& other) {
  probabilities_.Merge(other.probabilities_);
  numbers_.Merge(other.numbers_);
}

void TaskMetrics::PackInto(std::string* out) const {
  probabilities_.PackInto(out);
  Pack(out, numbers_);
}

Status TaskMetrics::MergePacked(std::string_view* in) {
  PSCTL_TRY(probabilities_.MergePacked(in));
  NumericMetrics numbers;
  PSCTL_TRY(Unpack(in, &numbers));
  numbers_.Merge(numbers);
  return {};
}

}  // namespace psctl
