// State: m[width], v[width], and the two powers.
#include "adam.h"

namespace psctl::plugin {
namespace {

struct Adam : AdamBase {
  using AdamBase::AdamBase;

  uint32_t StateWidth(uint32_t width) const override { return 2 * width + 2; }

  void Init(size_t width, float* state) const override { InitPowers(state + 2 * width); }

  void Step(const Row& row) const override {
    const float rate = NextRate(row.rate, row.state + 2 * row.width);
    float* m = row.state;
    float* v = row.state + row.width;
    for (size_t i = 0; i < row.width; ++i) row.w[i] -= rate * Direction(row.g[i], m[i], v[i]);
  }
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::Adam, "adam", "Adam, with two moments a weight.")
