// w -= rate * g. No state.
#include "rule.h"

namespace psctl::plugin {
namespace {

struct Sgd : Optimizer {
  void Step(const Row& row) const override {
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= row.rate * row.g[i];
  }
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::Sgd, "sgd", "Plain gradient descent.")
