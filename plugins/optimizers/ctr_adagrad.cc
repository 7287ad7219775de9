// State: the sum of each step's mean square.
#include "ctr_adagrad.h"

namespace psctl::plugin {
namespace {

struct CtrAdagrad : CtrAdagradBase {
  using CtrAdagradBase::CtrAdagradBase;

  uint32_t StateWidth(uint32_t /*width*/) const override { return 1; }

  void Step(const Row& row) const override {
    const float step = row.rate * Damping(*row.state) / row.show;
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= step * row.g[i];
    *row.state += MeanSquare(row.g, row.width) / (row.show * row.show);
  }
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::CtrAdagrad, "ctr_adagrad",
                "AdaGrad on the mean gradient, with one sum a row.")
