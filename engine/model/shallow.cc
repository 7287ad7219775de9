#include "engine/model/shallow.h"

#include <algorithm>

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
    for (size_t row = 0; job_.tables[job_.slots[slot].table].dim > 0 && row < rows; ++row) {
      const float* pooled = input + row * shape_.input_width + shape_.scalar_columns[slot] + 1;
      for (size_t i = 0; i < dim_; ++i) vector_sums_[row * dim_ + i] += pooled[i];
    }
  }
  for (size_t index = 0; index < job_.tables.size(); ++index) {
    const TableSpec& table = job_.tables[index];
    if (table.dim == 0) continue;
    const std::vector<float>& pulled = step.tables[index].rows;
    step.ForEachUse(index, 0, rows, [&](const Step::Use& use) {
      const float* vector = &pulled[(use.number + 1) * table.pull_width() - dim_];
      terms_[use.row] -= use.factor * use.factor * SquaredLength(vector, dim_) / 2;
    });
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
  for (size_t index = 0; index < job_.tables.size(); ++index) {
    if (phase_.pushes[index] == Phase::Push::kNone) continue;
    const TableSpec& table = job_.tables[index];
    const size_t width = table.weight_width();
    float* gradients = step->tables[index].gradients.data();
    step->ForEachUse(index, 0, dy.size(), [=](const Step::Use& use) {
      gradients[use.number * width] += dy[use.row] * use.factor;
    });
    if (std::min(dim_, table.dim) == 0) continue;
    const std::vector<float>& pulled = step->tables[index].rows;
    step->ForEachUse(index, 0, dy.size(), [&](const Step::Use& use) {
      float* gradient = gradients + use.number * width + 1;
      const float* vector = &pulled[(use.number + 1) * table.pull_width() - dim_];
      const float scale = dy[use.row] * use.factor;
      for (size_t i = 0; i < dim_; ++i) {
        gradient[i] += scale * (vector_sums_[use.row * dim_ + i] - use.factor * vector[i]);
      }
    });
  }
}

}  // namespace psctl
