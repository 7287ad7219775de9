#include "engine/model/cross_net.h"

#include "engine/base/cpu.h"
#include "engine/model/linear.h"

namespace psctl {
namespace {

// out = a * b + c, where c may be `out` itself, or null for zeros.
PSCTL_VECTORIZED void MultiplyAdd(const float* a, const float* b, const float* c,
                                  std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = a[i] * b[i] + (c != nullptr ? c[i] : 0);
}

}  // namespace

const float* CrossNet::Forward(const float* weights, size_t rows, const float* x0, bool training) {
  rows_ = rows;
  x0_ = x0;
  const float* x = x0;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const CrossShape& layer = layers_[i];
    State& state = states_[i];
    if (layer.down) {
      state.narrow.resize(rows * layer.down->outputs());
      LinearForward(*layer.down, weights, Activation::kNone, rows, x, state.narrow.data(),
                    training);
    }
    state.gate.resize(rows * layer.up.outputs());
    state.output.resize(state.gate.size());
    LinearForward(layer.up, weights, Activation::kNone, rows, layer.down ? state.narrow.data() : x,
                  state.gate.data(), training);
    MultiplyAdd(x0, state.gate.data(), x, state.output);
    x = state.output.data();
  }
  return x;
}

void CrossNet::Backward(const float* weights, std::span<float> dy, float* gradients) {
  if (layers_.empty()) return;
  dx0_.assign(dy.size(), 0);
  dgate_.resize(dy.size());
  dx_.resize(dy.size());
  const auto back = [&](const LinearShape& linear, const float* x, const AlignedFloats& dout,
                        float* din) {
    if (gradients != nullptr) LinearWeightGradients(linear, rows_, x, dout.data(), gradients);
    LinearInputGradient(linear, weights, rows_, dout.data(), din);
  };
  for (size_t i = layers_.size(); i-- > 0;) {
    const CrossShape& layer = layers_[i];
    const float* x = i > 0 ? states_[i - 1].output.data() : x0_;
    MultiplyAdd(dy.data(), states_[i].gate.data(), dx0_.data(), dx0_);
    MultiplyAdd(dy.data(), x0_, nullptr, dgate_);
    if (layer.down) {
      dnarrow_.resize(states_[i].narrow.size());
      back(layer.up, states_[i].narrow.data(), dgate_, dnarrow_.data());
      back(*layer.down, x, dnarrow_, dx_.data());
    } else {
      back(layer.up, x, dgate_, dx_.data());
    }
    AddTo(dx_, dy.data());
  }
  AddTo(dx0_, dy.data());
}

}  // namespace psctl
