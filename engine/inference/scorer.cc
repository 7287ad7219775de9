#include "engine/inference/scorer.h"

#include "engine/base/cpu.h"
#include "engine/model/loss.h"

namespace psctl {

std::vector<std::string> OutputNames(const Job& job) {
  std::vector<std::string> names;
  for (const Head& head : job.heads) names.push_back(head.name);
  for (const Head& head : job.heads) {
    if (head.given) names.push_back(head.name + "|" + job.heads[*head.given].name);
  }
  return names;
}

Result<std::span<const float>> AppendPredictions(const Job& job, std::span<const float> outputs,
                                                 Objective& objective,
                                                 std::vector<double>* predictions) {
  if (!AllFinite(outputs)) return BadData("a score is not finite: a value is far too large");
  const std::span<const float> logits = objective.Logits(outputs, Objective::Rate::kTrue);
  const std::vector<Head>& heads = job.heads;
  for (size_t first = 0; first < logits.size(); first += heads.size()) {
    for (size_t i = 0; i < heads.size(); ++i) {
      predictions->push_back(PredictionOf(job, i, &logits[first]));
    }
    for (size_t i = 0; i < heads.size(); ++i) {
      if (heads[i].given) predictions->push_back(ApplyLink(heads[i], outputs[first + i]));
    }
  }
  return logits;
}

std::vector<TableStep>& Scorer::NumberKeys() {
  step_.NumberKeys(job_);
  return step_.tables;
}

Result<std::span<const double>> Scorer::Score(const DenseValues& net) {
  predictions_.clear();
  outputs_ = logits_ = {};
  if (step_.batch.count == 0) return std::span<const double>();
  PSCTL_ASSIGN(outputs_, executor_.Forward(step_, net));
  CountUnknownIds(job_, step_, &id_counts_);
  PSCTL_ASSIGN(logits_, AppendPredictions(job_, outputs_, objective_, &predictions_));
  return std::span<const double>(predictions_);
}

}  // namespace psctl
