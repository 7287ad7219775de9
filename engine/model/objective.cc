#include "engine/model/objective.h"

#include <algorithm>
#include <cmath>

#include "engine/collective/collective.h"
#include "engine/model/loss.h"

namespace psctl {
namespace {

bool DescendsFromFirst(const Job& job, size_t head) {
  return head == 0 || (job.heads[head].given && DescendsFromFirst(job, *job.heads[head].given));
}

// The logit of sigmoid(a) * sigmoid(b), which is -ln(e^-a + e^-b + e^(-a-b)).
float JointLogit(double a, double b) {
  const double largest = std::fmax(std::fmax(-a, -b), -a - b);
  return static_cast<float>(-largest - std::log(std::exp(-a - largest) + std::exp(-b - largest) +
                                                std::exp(-a - b - largest)));
}

// The arrays are one row's, and `gradients` starts as zeros.
void FindRowGradients(const Job& job, const Rows& batch, size_t row, const float* outputs,
                      const float* logits, float* gradients) {
  for (size_t head = job.heads.size(); head-- > 0;) {
    const Head& spec = job.heads[head];
    const double z = logits[head];
    if (const std::optional<double> label = TrainingLabelOf(job, head, batch, row)) {
      const double error =
          spec.IsNumeric() ? NumericGradient(spec, z, *label) : 1 / (1 + std::exp(-z)) - *label;
      gradients[head] += LossWeight(job, head, batch, row) * static_cast<float>(error);
    }
    if (!spec.given || spec.IsNumeric()) continue;
    const double a = logits[*spec.given];
    const double b = outputs[head];
    const double both = std::exp(z - a - b);
    gradients[*spec.given] += gradients[head] * static_cast<float>(std::exp(z - a) + both);
    gradients[head] *= static_cast<float>(std::exp(z - b) + both);
  }
}

}  // namespace

float LossWeight(const Job& job, size_t head, const Rows& rows, size_t row) {
  double weight = job.heads[head].weight * ExampleWeight(job, rows, row);
  // For a head that is not conditional on the first, no shift of its output can correct for the
  // sampling. Each negative row that was kept stands in for those that were dropped.
  const double rate = job.data.negative_sample_rate;
  if (rate < 1 && !DescendsFromFirst(job, head) && LabelOf(job, 0, rows, row) == 0) weight /= rate;
  return static_cast<float>(weight);
}

std::span<const float> Objective::Logits(std::span<const float> outputs, Rate rate) {
  // Keeping a share r of the negatives divides the odds by r.
  const float shift =
      rate == Rate::kSampled ? static_cast<float>(-std::log(job_.data.negative_sample_rate)) : 0;
  const size_t heads = job_.heads.size();
  logits_.assign(outputs.begin(), outputs.end());
  for (size_t first = 0; first < outputs.size(); first += heads) {
    float* logits = &logits_[first];
    logits[0] += shift;
    for (size_t head = 1; head < heads; ++head) {
      const Head& spec = job_.heads[head];
      if (!spec.given || spec.IsNumeric()) continue;
      logits[head] = JointLogit(logits[*spec.given], logits[head]);
    }
  }
  return logits_;
}

std::span<const float> Objective::Gradients(const Rows& batch, std::span<const float> outputs) {
  Logits(outputs, Rate::kSampled);
  gradients_.assign(outputs.size(), 0);
  for (size_t row = 0, first = 0; row < batch.count; ++row, first += job_.heads.size()) {
    FindRowGradients(job_, batch, row, &outputs[first], &logits_[first], &gradients_[first]);
  }
  return gradients_;
}

// Adds the L2 gradient once for each occurrence of a key, so that the total does not depend on how
// a step's examples are divided among workers.
void PenalizeRows(const Job& job, const Phase& phase, Step* step) {
  for (size_t index = 0; index < job.tables.size(); ++index) {
    const TableSpec& table = job.tables[index];
    if (table.l2 == 0 || phase.pushes[index] == Phase::Push::kNone) continue;
    TableStep& part = step->tables[index];
    step->ForEachUse(index, 0, step->batch.count, [&](const Step::Use& use) {
      const float* weights = &part.rows[use.number * table.pull_width() + table.count_columns];
      float* gradient = &part.gradients[use.number * table.weight_width()];
      for (size_t j = 0; j < table.weight_width(); ++j) gradient[j] += table.l2 * weights[j];
    });
  }
}

float PenaltyFactor(const Phase& phase, const Tensor& tensor, const Step& step) {
  if (!tensor.IsPenalized()) return 0;
  const bool split = tensor.split != Tensor::Split::kNone;
  return phase.l2 * static_cast<float>(split ? Total(step.rank_rows) : step.batch.count);
}

float ClipRows(const Phase& phase, double net_squares, Step* step) {
  const auto for_each_gradient = [&](auto visit) {
    for (size_t index = 0; index < step->tables.size(); ++index) {
      if (phase.pushes[index] == Phase::Push::kNone) continue;
      for (float& g : step->tables[index].gradients) visit(g);
    }
  };
  double squares = net_squares;
  for_each_gradient([&squares](double g) { squares += g * g; });
  const double norm = std::sqrt(squares) / static_cast<double>(step->batch.count);
  if (norm <= *phase.clip_norm) return 1;
  const auto factor = static_cast<float>(*phase.clip_norm / norm);
  for_each_gradient([factor](float& g) { g *= factor; });
  return factor;
}

void Regularize(const Job& job, const Phase& phase, const NetShape& shape,
                const DenseValues& values, Step* step, DenseValues* gradients) {
  PenalizeRows(job, phase, step);
  const std::span<float> net = phase.trains_dense ? gradients->weights : std::span<float>();
  for (const Tensor& tensor : shape.tensors) {
    const float factor = PenaltyFactor(phase, tensor, *step);
    if (factor == 0 || net.empty()) continue;
    for (size_t i = tensor.offset; i < tensor.offset + tensor.size(); ++i) {
      net[i] += factor * values.weights[i];
    }
  }
  if (!phase.clip_norm) return;
  double squares = 0;
  for (const double g : net) squares += g * g;
  const float factor = ClipRows(phase, squares, step);
  if (factor == 1) return;
  for (float& g : net) g *= factor;
}

}  // namespace psctl
