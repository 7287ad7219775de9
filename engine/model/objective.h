// Turns a net's outputs into each head's prediction, and computes their gradients from the labels.
#pragma once

#include <span>
#include <vector>

#include "engine/batch/step.h"
#include "engine/graph/net_shape.h"

namespace psctl {

// Returns a row's weight in a head's loss. It includes the head's weight, and the correction for
// negative sampling.
float LossWeight(const Job& job, size_t head, const Rows& rows, size_t row);

// For one thread at a time. Arrays are [rows][heads].
class Objective {
 public:
  enum class Rate {
    kTrue,     // The true rate of positives, as in evaluation and serving.
    kSampled,  // As in the training files, which kept only some of their negatives.
  };

  // `job` must outlive this.
  explicit Objective(const Job& job) : job_(job) {}

  // Returns the logit of each head's label, valid until the next call. For a head with `given`, the
  // net outputs a conditional logit, which is converted to the joint logit. With kSampled, the
  // first head's logit is shifted for negative sampling. A numeric head's output is left as it is.
  std::span<const float> Logits(std::span<const float> outputs, Rate rate);

  // Returns the gradient of the objective, summed over the rows, with respect to `outputs`. This
  // invalidates the last result of Logits.
  std::span<const float> Gradients(const Rows& batch, std::span<const float> outputs);

 private:
  const Job& job_;
  std::vector<float> logits_;
  std::vector<float> gradients_;
};

// Adds the L2 penalties' gradients to a step's, then clips them, as the phase and tables ask.
void Regularize(const Job& job, const Phase& phase, const NetShape& shape,
                const DenseValues& values, Step* step, DenseValues* gradients);

// The parts of Regularize that a net on a device needs too.
void PenalizeRows(const Job& job, const Phase& phase, Step* step);

// L2 adds this multiple of a tensor to its gradient.
float PenaltyFactor(const Phase& phase, const Tensor& tensor, const Step& step);

// Clips the rows' gradients, given the sum of the squares of the net's. Returns the factor by which
// the caller must multiply the net's. REQUIRES: the phase has a clip_norm.
float ClipRows(const Phase& phase, double net_squares, Step* step);

}  // namespace psctl
