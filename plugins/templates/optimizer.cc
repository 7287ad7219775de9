// An optimizer turns a row's gradient into new weights. This one is AdaGrad.
// psctl/helper/optimizer.hpp lists every function that it may override.
#include <cmath>
#include <psctl/plugin.hpp>

namespace {

using namespace psctl::plugin;

struct Rule : Optimizer {
  // Name, default, minimum, maximum and help. A job gives these beside `plugin`.
  static constexpr std::array kSettings = {
      LearningRate(0.05),
      Number("epsilon", 0.01, kSmall, kLarge, "Added to the sum, under the square root.")};

  explicit Rule(const Settings& settings) : epsilon(settings.Float("epsilon")) {}

  // The state is each weight's sum of squares. Raise kLayoutVersion whenever you change that.
  uint32_t StateWidth(uint32_t width) const override { return width; }
  static constexpr uint32_t kLayoutVersion = 1;

  void Step(const Row& row) const override {
    for (size_t i = 0; i < row.width; ++i) {
      row.state[i] += row.g[i] * row.g[i];
      row.w[i] -= row.rate * row.g[i] / std::sqrt(row.state[i] + epsilon);
    }
  }

  float epsilon;
};

}  // namespace

PSCTL_OPTIMIZER(Rule, "@NAME@", "AdaGrad, with one sum a weight.")
