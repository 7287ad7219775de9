// The objective of one row. man/psctl-models.7.md has the formulas.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace psctl {

struct HeadLoss {
  static constexpr size_t kNone = SIZE_MAX;

  size_t target;
  size_t given;  // An earlier head, or kNone.
  double weight;

  // Whether the first head's negatives are weighted by 1 / negative_sample_rate in this head's
  // loss, to replace those that sampling dropped. A head that is not conditioned on the first needs
  // this, because no shift of its logit can correct for the sampling.
  bool stands_in;
};

// The loss of one example. In the methods, `targets` holds the example's targets, and the other
// arrays have one value for each head.
struct RowLoss {
  // The logit of sigmoid(a) * sigmoid(b), which is -ln(e^-a + e^-b + e^(-a-b)).
  static float JointLogit(double a, double b) {
    const double largest = std::fmax(std::fmax(-a, -b), -a - b);
    return static_cast<float>(-largest - std::log(std::exp(-a - largest) + std::exp(-b - largest) +
                                                  std::exp(-a - b - largest)));
  }

  void Logits(const float* outputs, float shift, float* logits) const {
    logits[0] = outputs[0] + shift;
    for (size_t head = 1; head < head_count; ++head) {
      const size_t given = heads[head].given;
      logits[head] =
          given == HeadLoss::kNone ? outputs[head] : JointLogit(logits[given], outputs[head]);
    }
  }

  bool IsPositive(const float* targets, size_t head) const {
    for (; head != HeadLoss::kNone; head = heads[head].given) {
      if (targets[heads[head].target] == 0) return false;
    }
    return true;
  }

  float Weight(const float* targets, size_t head) const {
    double weight = heads[head].weight;
    if (weight_target != HeadLoss::kNone) weight *= targets[weight_target];
    if (heads[head].stands_in && !IsPositive(targets, 0)) weight /= negative_sample_rate;
    return static_cast<float>(weight);
  }

  void Gradients(const float* targets, const float* outputs, const float* logits,
                 float* gradients) const {
    for (size_t head = 0; head < head_count; ++head) gradients[head] = 0;
    for (size_t head = head_count; head-- > 0;) {
      const double z = logits[head];
      const double error = 1 / (1 + std::exp(-z)) - (IsPositive(targets, head) ? 1 : 0);
      gradients[head] += Weight(targets, head) * static_cast<float>(error);
      const size_t given = heads[head].given;
      if (given == HeadLoss::kNone) continue;
      const double a = logits[given];
      const double b = outputs[head];
      const double both = std::exp(z - a - b);
      gradients[given] += gradients[head] * static_cast<float>(std::exp(z - a) + both);
      gradients[head] *= static_cast<float>(std::exp(z - b) + both);
    }
  }

  const HeadLoss* heads;
  size_t head_count;
  size_t weight_target;  // The target that holds the example's weight, or HeadLoss::kNone.
  double negative_sample_rate;
  float training_shift;  // Added to the first head's logit, to account for negative sampling.
};

}  // namespace psctl
