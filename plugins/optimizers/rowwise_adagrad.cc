// State: the sum of each step's mean square, this step's included.
#include "rule.h"

namespace psctl::plugins {
namespace {

struct RowwiseAdagrad {
  static constexpr std::array kSettings = {
      LearningRate(0.05),
      Number("epsilon", 0.01, kSmall, kLarge, "Added to the sum, under the square root.")};

  explicit RowwiseAdagrad(const double* settings) : epsilon(static_cast<float>(settings[1])) {}

  static uint32_t StateWidth(uint32_t /*width*/) { return 1; }

  void Step(const Row& row) const {
    *row.state += MeanSquare(row.g, row.width);
    const float step = row.rate / std::sqrt(*row.state + epsilon);
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= step * row.g[i];
  }

  float epsilon;
};

}  // namespace
}  // namespace psctl::plugins

const psctl_plugin* psctl_plugin_v1() {
  return psctl::plugins::RulePlugin<psctl::plugins::RowwiseAdagrad>::Describe(
      "rowwise_adagrad", "AdaGrad on the summed gradient, with one sum a row.");
}
