#include "engine/model/shallow.h"

#include <algorithm>

#include "engine/model/slot_view.h"

namespace psctl {
namespace {

float SquaredLength(const float* vector, size_t dim) {
  float sum = 0;
  for (size_t i = 0; i < dim; ++i) sum += vector[i] * vector[i];
  return sum;
}

}  // namespace

ShallowTerms::ShallowTerms(const Job& job, const Phase& phase, const NetShape& shape)
    : job_(job), phase_(phase), shape_(shape) {
  if (!phase.model.HasPairTerm()) return;
  for (const TableSpec& table : job.tables) dim_ = std::max(dim_, table.dim);
}

void ShallowTerms::Forward(const Step& step, const float* input) {
  terms_.assign(step.batch.count, 0);
  for (size_t row = 0; row < terms_.size(); ++row) {
    for (const size_t column : shape_.scalar_columns) {
      terms_[row] += input[row * shape_.input_width + column];
    }
  }
  if (dim_ > 0) AddPairs(step, input);
}

// The sum over pairs is half of: the squared length of the sum, less the squared lengths.
void ShallowTerms::AddPairs(const Step& step, const float* input) {
  const size_t rows = terms_.size();
  vector_sums_.assign(rows * dim_, 0);
  for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
    const TableSpec& table = job_.tables[job_.slots[slot].table];
    if (table.dim == 0) continue;
    const std::vector<float>& pulled = step.tables[job_.slots[slot].table].rows;
    const SlotView view(job_, step, slot);
    for (size_t row = 0; row < rows; ++row) {
      const float* pooled = input + row * shape_.input_width + shape_.scalar_columns[slot] + 1;
      for (size_t i = 0; i < dim_; ++i) vector_sums_[row * dim_ + i] += pooled[i];
      view.ForEachKey(row, [&](size_t number, float factor) {
        terms_[row] -= factor * factor *
                       SquaredLength(&pulled[(number + 1) * table.pull_width() - dim_], dim_) / 2;
      });
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    terms_[row] += SquaredLength(&vector_sums_[row * dim_], dim_) / 2;
  }
}

std::span<const float> ShallowTerms::AddSide(const float* weights, const float* input) {
  weights += shape_.side_weights.offset;
  for (size_t row = 0; row < terms_.size(); ++row, input += shape_.input_width) {
    for (size_t i = 0; i < shape_.side_columns.size(); ++i) {
      terms_[row] += weights[i] * input[shape_.side_columns[i]];
    }
  }
  return terms_;
}

void ShallowTerms::SideGradients(std::span<const float> dy, const float* input,
                                 float* gradients) const {
  gradients += shape_.side_weights.offset;
  std::fill_n(gradients, shape_.side_columns.size(), 0.0F);
  for (size_t row = 0; row < dy.size(); ++row, input += shape_.input_width) {
    for (size_t i = 0; i < shape_.side_columns.size(); ++i) {
      gradients[i] += dy[row] * input[shape_.side_columns[i]];
    }
  }
}

void ShallowTerms::AddTableGradients(std::span<const float> dy, Step* step) const {
  for (size_t slot = 0; slot < job_.slots.size(); ++slot) {
    const size_t index = job_.slots[slot].table;
    if (phase_.pushes[index] == Phase::Push::kNone) continue;
    const TableSpec& table = job_.tables[index];
    TableStep& part = step->tables[index];
    const size_t dim = std::min(dim_, table.dim);
    const SlotView view(job_, *step, slot);
    for (size_t row = 0; row < dy.size(); ++row) {
      view.ForEachKey(row, [&](size_t number, float factor) {
        float* gradient = &part.gradients[number * table.weight_width()];
        const float* vector = &part.rows[number * table.pull_width() + table.count_columns] + 1;
        const float scale = dy[row] * factor;
        gradient[0] += scale;
        for (size_t i = 0; i < dim; ++i) {
          gradient[1 + i] += scale * (vector_sums_[row * dim + i] - factor * vector[i]);
        }
      });
    }
  }
}

}  // namespace psctl
