// w -= rate * g. No state.
#include "rule.h"

namespace psctl::plugins {
namespace {

struct Sgd {
  static constexpr std::array kSettings = {LearningRate(0.05)};

  explicit Sgd(const double* /*settings*/) {}

  static uint32_t StateWidth(uint32_t /*width*/) { return 0; }

  static void Step(const Row& row) {
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= row.rate * row.g[i];
  }
};

}  // namespace
}  // namespace psctl::plugins

const psctl_plugin* psctl_plugin_v1() {
  return psctl::plugins::RulePlugin<psctl::plugins::Sgd>::Describe("sgd",
                                                                   "Plain gradient descent.");
}
