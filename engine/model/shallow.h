// The terms that lr, fm, wide_deep and deepfm add to a logit.
#pragma once

#include <span>
#include <vector>

#include "engine/batch/step.h"
#include "engine/model/net_shape.h"

namespace psctl {

// The linear term is the sum of the slots' scalar weights and of the weighted side columns. The
// pair term is the sum of the dot products of all pairs of ids in a row, also within a slot.
// Embeddings enter both as they were pulled, and only the side columns after data_norm.
class ShallowTerms {
 public:
  // All must outlive this.
  ShallowTerms(const Job& job, const Phase& phase, const NetShape& shape);

  // Call this with the input before data_norm, and then AddSide with the input after it.
  void Forward(const Step& step, const float* input);

  // Returns the terms' sum for each row, valid until the next Forward.
  std::span<const float> AddSide(const float* weights, const float* input);

  // `dy` is the gradient of those sums, and `input` is as for AddSide.
  void SideGradients(std::span<const float> dy, const float* input, float* gradients) const;

  // Adds to the gradients of the tables that the phase trains. REQUIRES: Unpool has been called.
  void AddTableGradients(std::span<const float> dy, Step* step) const;

 private:
  void AddPairs(const Step& step, const float* input);

  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  size_t dim_ = 0;  // 0 without a pair term.
  std::vector<float> terms_;
  std::vector<float> vector_sums_;  // [rows][dim_]
};

}  // namespace psctl
