// State: the row's mean m, its mean v, and the two powers.
#include "adam.h"

namespace psctl::plugin {
namespace {

struct SharedAdam : AdamBase {
  using AdamBase::AdamBase;

  uint32_t StateWidth(uint32_t /*width*/) const override { return 4; }

  void Init(size_t /*width*/, float* state) const override { InitPowers(state + 2); }

  void Step(const Row& row) const override {
    const float rate = NextRate(row.rate, row.state + 2);
    float m_sum = 0;
    float v_sum = 0;
    for (size_t i = 0; i < row.width; ++i) {
      float m = row.state[0];
      float v = row.state[1];
      row.w[i] -= rate * Direction(row.g[i], m, v);
      m_sum += m;
      v_sum += v;
    }
    row.state[0] = m_sum / static_cast<float>(row.width);
    row.state[1] = v_sum / static_cast<float>(row.width);
  }
};

}  // namespace
}  // namespace psctl::plugin

PSCTL_OPTIMIZER(psctl::plugin::SharedAdam, "shared_adam", "Adam, with two moments a row.")
