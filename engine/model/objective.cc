#include "engine/model/objective.h"

#include <algorithm>
#include <cmath>

#include "engine/metrics/metrics.h"

namespace psctl {
namespace {

// The logit of sigmoid(a) * sigmoid(b), which is -ln(e^-a + e^-b + e^(-a-b)).
float JointLogit(double a, double b) {
  const double largest = std::max({-a, -b, -a - b});
  return static_cast<float>(-largest - std::log(std::exp(-a - largest) + std::exp(-b - largest) +
                                                std::exp(-a - b - largest)));
}

bool DescendsFromFirst(const Job& job, size_t head) {
  return head == 0 || (job.heads[head].given && DescendsFromFirst(job, *job.heads[head].given));
}

// Once for each occurrence of a key, so that it does not matter how a step is divided.
void PenalizeRows(const Job& job, const Phase& phase, Step* step) {
  const Rows& batch = step->batch;
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    const size_t index = job.slots[slot].table;
    const TableSpec& table = job.tables[index];
    if (table.l2 == 0 || phase.pushes[index] == Phase::Push::kNone) continue;
    TableStep& part = step->tables[index];
    for (size_t row = 0; row < batch.count; ++row) {
      for (size_t i = batch.KeysBegin(row, slot); i < batch.KeysBegin(row, slot + 1); ++i) {
        const size_t number = step->key_numbers[i];
        const float* weights = &part.rows[number * table.pull_width() + table.count_columns];
        float* gradient = &part.gradients[number * table.weight_width()];
        for (size_t j = 0; j < table.weight_width(); ++j) gradient[j] += table.l2 * weights[j];
      }
    }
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
  for_each_part([&squares](const std::vector<float>& part) {
    for (const double g : part) squares += g * g;
  });
  const double norm = std::sqrt(squares) / static_cast<double>(step->batch.count);
  if (norm <= *phase.clip_norm) return;
  const auto factor = static_cast<float>(*phase.clip_norm / norm);
  for_each_part([factor](std::vector<float>& part) {
    for (float& g : part) g *= factor;
  });
}

}  // namespace

std::span<const float> Objective::Logits(std::span<const float> outputs, Rate rate) {
  const size_t heads = job_.heads.size();
  // Keeping a share r of the negatives divides the odds by r.
  const auto shift =
      static_cast<float>(rate == Rate::kSampled ? -std::log(job_.data.negative_sample_rate) : 0);
  logits_.assign(outputs.begin(), outputs.end());
  for (size_t first = 0; first < logits_.size(); first += heads) {
    float* row = &logits_[first];
    row[0] += shift;
    for (size_t head = 1; head < heads; ++head) {
      if (const auto given = job_.heads[head].given) row[head] = JointLogit(row[*given], row[head]);
    }
  }
  return logits_;
}

float Objective::Weight(const Rows& batch, size_t row, size_t head) const {
  double weight = job_.heads[head].weight * ExampleWeight(job_, batch, row);
  // No shift corrects a head that is independent of the first, so its rows stand in for the
  // dropped.
  if (!DescendsFromFirst(job_, head) && !IsPositive(job_, 0, batch, row)) {
    weight /= job_.data.negative_sample_rate;
  }
  return static_cast<float>(weight);
}

std::span<const float> Objective::Gradients(const Rows& batch, std::span<const float> outputs) {
  const size_t heads = job_.heads.size();
  gradients_.assign(logits_.size(), 0);
  for (size_t row = 0; row < batch.count; ++row) {
    const size_t first = row * heads;
    for (size_t head = heads; head-- > 0;) {
      const double z = logits_[first + head];
      float& gradient = gradients_[first + head];
      gradient += Weight(batch, row, head) *
                  static_cast<float>(Sigmoid(z) - (IsPositive(job_, head, batch, row) ? 1 : 0));
      const std::optional<size_t> given = job_.heads[head].given;
      if (!given) continue;
      const double a = logits_[first + *given];
      const double b = outputs[first + head];
      const double both = std::exp(z - a - b);
      gradients_[first + *given] += gradient * static_cast<float>(std::exp(z - a) + both);
      gradient *= static_cast<float>(std::exp(z - b) + both);
    }
  }
  return gradients_;
}

void Regularize(const Job& job, const Phase& phase, const NetShape& shape,
                const DenseValues& values, Step* step, DenseValues* gradients) {
  PenalizeRows(job, phase, step);
  const float factor = phase.l2 * static_cast<float>(step->batch.count);
  for (const Tensor& tensor : shape.tensors) {
    if (factor == 0 || tensor.role > Tensor::Role::kLinearWeights) continue;
    for (size_t i = tensor.offset; i < tensor.offset + tensor.size(); ++i) {
      gradients->weights[i] += factor * values.weights[i];
    }
  }
  if (phase.clip_norm) Clip(phase, step, gradients);
}

}  // namespace psctl
