#include "engine/metrics/numeric_metrics.h"

#include <cmath>

namespace psctl {

void NumericMetrics::Add(const Example& example) {
  const double error = example.prediction - example.label;
  ++examples_;
  labels_.Add(example.label, example.weight);
  errors_.Add(error, example.weight);
  extra_losses_.Add(example.loss - example.baseline_loss, example.weight);
  absolute_error_ += example.weight * std::abs(error);
  loss_ += example.weight * example.loss;
  baseline_loss_ += example.weight * example.baseline_loss;
}

void NumericMetrics::Merge(const NumericMetrics& other) {
  examples_ += other.examples_;
  labels_.Merge(other.labels_);
  errors_.Merge(other.errors_);
  extra_losses_.Merge(other.extra_losses_);
  absolute_error_ += other.absolute_error_;
  loss_ += other.loss_;
  baseline_loss_ += other.baseline_loss_;
}

Scores NumericMetrics::Compute() const {
  Scores scores;
  scores.numeric = true;
  scores.examples = examples_;
  const double weight = labels_.weight;
  if (weight == 0) return scores;
  const double squared_error = errors_.variance() + errors_.mean * errors_.mean;
  const double predicted = labels_.mean + errors_.mean;
  scores.loss = loss_ / weight;
  scores.mae = absolute_error_ / weight;
  scores.rmse = std::sqrt(squared_error);
  scores.actual_mean = labels_.mean;
  scores.predicted_mean = predicted;
  if (predicted > 0) scores.copc = labels_.mean / predicted;
  if (labels_.variance() > 0) scores.r2 = 1 - squared_error / labels_.variance();
  scores.baseline = {baseline_loss_ / weight, extra_losses_.variance()};
  return scores;
}

}  // namespace psctl
