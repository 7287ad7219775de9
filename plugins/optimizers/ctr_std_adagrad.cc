// State: each weight's sum of squares.
#include "ctr_adagrad.h"

namespace psctl::plugins {
namespace {

struct CtrStdAdagrad : CtrAdagradBase {
  using CtrAdagradBase::CtrAdagradBase;

  static uint32_t StateWidth(uint32_t width) { return width; }

  void Step(const Row& row) const {
    for (size_t i = 0; i < row.width; ++i) {
      const float mean = row.g[i] / row.show;
      row.w[i] -= row.rate * mean * Damping(row.state[i]);
      row.state[i] += mean * mean;
    }
  }
};

}  // namespace
}  // namespace psctl::plugins

const psctl_plugin* psctl_plugin_v1() {
  return psctl::plugins::RulePlugin<psctl::plugins::CtrStdAdagrad>::Describe(
      "ctr_std_adagrad", "AdaGrad on the mean gradient, with one sum a weight.");
}
