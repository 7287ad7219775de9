// State: the sum of each step's mean square.
#include "rule.h"

namespace psctl::plugin {
namespace {

struct CtrAdagradV2 : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.05), Number("epsilon", 1e-8, kSmall, kLarge, "Added to the root of the sum.")};

  explicit CtrAdagradV2(const Settings& settings) : epsilon(settings.Float("epsilon")) {}

  uint32_t StateWidth(uint32_t /*width*/) const override { return 1; }

  void Step(const Row& row) const override {
    *row.state += MeanSquare(row.g, row.width) / (row.show * row.show);
    const float root = std::sqrt(*row.state) + epsilon;
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= row.rate * (row.g[i] / row.show) / root;
  }

  float epsilon;
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::CtrAdagradV2, "ctr_adagrad_v2",
                "AdaGrad on the mean gradient, with one sum a row that starts at zero.")
