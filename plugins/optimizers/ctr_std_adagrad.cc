// State: each weight's sum of squares.
#include "ctr_adagrad.h"

namespace psctl::plugin {
namespace {

struct CtrStdAdagrad : CtrAdagradBase {
  using CtrAdagradBase::CtrAdagradBase;

  uint32_t StateWidth(uint32_t width) const override { return width; }

  void Step(const Row& row) const override {
    for (size_t i = 0; i < row.width; ++i) {
      const float mean = row.g[i] / row.show;
      row.w[i] -= row.rate * mean * Damping(row.state[i]);
      row.state[i] += mean * mean;
    }
  }
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::CtrStdAdagrad, "ctr_std_adagrad",
                "AdaGrad on the mean gradient, with one sum a weight.")
