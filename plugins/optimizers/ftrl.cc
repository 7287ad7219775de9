// State: z[width], then the sums of squares n[width].
#include "rule.h"

namespace psctl::plugin {
namespace {

struct Ftrl : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.05), Number("beta", 1, kSmall, kLarge, "Added to the root of the squares."),
      Number("l1", 0, 0, kLarge, "The L1 penalty."), Number("l2", 0, 0, kLarge, "The L2 penalty.")};

  explicit Ftrl(const Settings& settings)
      : beta(settings.Float("beta")), l1(settings.Float("l1")), l2(settings.Float("l2")) {}

  uint32_t StateWidth(uint32_t width) const override { return 2 * width; }

  void Step(const Row& row) const override {
    if (row.rate == 0) return;
    float* z = row.state;
    float* n = row.state + row.width;
    for (size_t i = 0; i < row.width; ++i) {
      const float g = row.g[i];
      const float w = row.w[i];
      // FTRL computes the weight from z, so the usual initial z = 0 would erase a random initial
      // weight. Start with the z that gives the current weight, which is 0 for a weight of 0.
      if (n[i] == 0 && w != 0) z[i] = -w * (beta / row.rate + l2) - std::copysign(l1, w);
      const float old_root = std::sqrt(n[i]);
      n[i] += g * g;
      const float root = std::sqrt(n[i]);
      z[i] += g - (root - old_root) / row.rate * w;
      row.w[i] = std::abs(z[i]) <= l1
                     ? 0
                     : (std::copysign(l1, z[i]) - z[i]) / ((beta + root) / row.rate + l2);
    }
  }

  float beta;
  float l1;
  float l2;
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::Ftrl, "ftrl",
                "FTRL-Proximal, which can set weights to exactly zero.")
