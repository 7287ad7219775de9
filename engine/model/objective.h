// From a net's outputs to each head's prediction, and from the labels back to gradients.
#pragma once

#include <span>
#include <vector>

#include "engine/batch/step.h"
#include "engine/graph/net_shape.h"
#include "engine/model/loss.h"

namespace psctl {

// For one thread at a time. Arrays are [rows][heads].
class Objective {
 public:
  enum class Rate {
    kTrue,     // As in evaluation and serving.
    kSampled,  // As in the training files, which kept only some of their negatives.
  };

  // `job` must outlive this.
  explicit Objective(const Job& job);

  // Valid as long as this is.
  RowLoss loss() const;

  // Returns the logit of each head's label, valid until the next call. A net's output is that
  // already, except for a head that is given another: there it is the conditional logit.
  std::span<const float> Logits(std::span<const float> outputs, Rate rate);

  // Returns the gradient of the objective, summed over the rows, with respect to `outputs`.
  // It counts as a call of Logits.
  std::span<const float> Gradients(const Rows& batch, std::span<const float> outputs);

 private:
  const Job& job_;
  std::vector<HeadLoss> heads_;
  std::vector<float> logits_;
  std::vector<float> gradients_;
};

// Adds the L2 penalties' gradients to a step's, then clips them, as the phase and tables ask.
void Regularize(const Job& job, const Phase& phase, const NetShape& shape,
                const DenseValues& values, Step* step, DenseValues* gradients);

}  // namespace psctl
