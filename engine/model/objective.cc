#include "engine/model/objective.h"

#include <algorithm>
#include <cmath>

#include "engine/collective/collective.h"

namespace psctl {
namespace {

bool DescendsFromFirst(const Job& job, size_t head) {
  return head == 0 || (job.heads[head].given && DescendsFromFirst(job, *job.heads[head].given));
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

void Clip(const Phase& phase, Step* step, DenseValues* gradients) {
  const auto for_each_part = [&](auto visit) {
    if (phase.trains_dense) visit(gradients->weights);
    for (size_t index = 0; index < step->tables.size(); ++index) {
      if (phase.pushes[index] != Phase::Push::kNone) visit(step->tables[index].gradients);
    }
  };
  double squares = 0;
  for_each_part([&squares](std::span<const float> part) {
    for (const double g : part) squares += g * g;
  });
  const double norm = std::sqrt(squares) / static_cast<double>(step->batch.count);
  if (norm <= *phase.clip_norm) return;
  const auto factor = static_cast<float>(*phase.clip_norm / norm);
  for_each_part([factor](std::span<float> part) {
    for (float& g : part) g *= factor;
  });
}

}  // namespace

Objective::Objective(const Job& job) : job_(job) {
  for (size_t i = 0; i < job.heads.size(); ++i) {
    const Head& head = job.heads[i];
    heads_.push_back({head.target, head.given.value_or(HeadLoss::kNone), head.weight,
                      !DescendsFromFirst(job, i)});
  }
}

RowLoss Objective::loss() const {
  // Keeping a share r of the negatives divides the odds by r.
  const double rate = job_.data.negative_sample_rate;
  return {heads_.data(), heads_.size(), job_.data.weight.value_or(HeadLoss::kNone), rate,
          static_cast<float>(-std::log(rate))};
}

std::span<const float> Objective::Logits(std::span<const float> outputs, Rate rate) {
  const RowLoss rule = loss();
  logits_.resize(outputs.size());
  for (size_t first = 0; first < outputs.size(); first += heads_.size()) {
    rule.Logits(&outputs[first], rate == Rate::kSampled ? rule.training_shift : 0, &logits_[first]);
  }
  return logits_;
}

std::span<const float> Objective::Gradients(const Rows& batch, std::span<const float> outputs) {
  const RowLoss rule = loss();
  Logits(outputs, Rate::kSampled);
  gradients_.resize(outputs.size());
  for (size_t row = 0, first = 0; row < batch.count; ++row, first += heads_.size()) {
    rule.Gradients(&batch.targets[row * batch.target_width], &outputs[first], &logits_[first],
                   &gradients_[first]);
  }
  return gradients_;
}

void Regularize(const Job& job, const Phase& phase, const NetShape& shape,
                const DenseValues& values, Step* step, DenseValues* gradients) {
  PenalizeRows(job, phase, step);
  for (const Tensor& tensor : shape.tensors) {
    const bool split = tensor.split != Tensor::Split::kNone;
    const float factor =
        phase.l2 * static_cast<float>(split ? Total(step->rank_rows) : step->batch.count);
    if (factor == 0 || !tensor.IsPenalized()) continue;
    for (size_t i = tensor.offset; i < tensor.offset + tensor.size(); ++i) {
      gradients->weights[i] += factor * values.weights[i];
    }
  }
  if (phase.clip_norm) Clip(phase, step, gradients);
}

}  // namespace psctl
