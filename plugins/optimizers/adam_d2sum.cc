// State: the momentum m[width], the decayed squares Q[width], and their decayed count d.
#include "rule.h"

namespace psctl::plugin {
namespace {

struct AdamD2Sum : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.001), Decay("mom_decay_rate", 0.99, "The decay of the momentum."),
      Decay("ada_decay_rate", 0.9999, "The decay of the squares and of their count."),
      Number("epsilon", 1e-8, kSmall, kLarge, "Added to the mean square.")};

  explicit AdamD2Sum(const Settings& settings)
      : momentum(settings.Float("mom_decay_rate")),
        decay(settings.Float("ada_decay_rate")),
        epsilon(settings.Float("epsilon")) {}

  uint32_t StateWidth(uint32_t width) const override { return 2 * width + 1; }

  void Step(const Row& row) const override {
    float* m = row.state;
    float* squares = row.state + row.width;
    const float d = decay * row.state[2 * row.width] + 1;
    row.state[2 * row.width] = d;
    for (size_t i = 0; i < row.width; ++i) {
      const float g = row.g[i];
      squares[i] = decay * squares[i] + g * g;
      m[i] = momentum * m[i] + (1 - momentum) * g;
      row.w[i] -= row.rate * m[i] * std::sqrt((d + epsilon * d) / (squares[i] + epsilon * d));
    }
  }

  float momentum;
  float decay;
  float epsilon;
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::AdamD2Sum, "adam_d2sum",
                "Momentum over a slowly decaying mean square.")
