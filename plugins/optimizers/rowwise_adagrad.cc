// State: the sum of each step's mean square, this step's included.
#include "rule.h"

namespace psctl::plugin {
namespace {

struct RowwiseAdagrad : Optimizer {
  static constexpr std::array kSettings = {
      LearningRate(0.05),
      Number("epsilon", 0.01, kSmall, kLarge, "Added to the sum, under the square root.")};

  explicit RowwiseAdagrad(const Settings& settings) : epsilon(settings.Float("epsilon")) {}

  uint32_t StateWidth(uint32_t /*width*/) const override { return 1; }

  void Step(const Row& row) const override {
    *row.state += MeanSquare(row.g, row.width);
    const float step = row.rate / std::sqrt(*row.state + epsilon);
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= step * row.g[i];
  }

  float epsilon;
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::RowwiseAdagrad, "rowwise_adagrad",
                "AdaGrad on the summed gradient, with one sum a row.")
