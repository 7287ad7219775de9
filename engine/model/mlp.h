#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/base/aligned.h"
#include "engine/model/net_shape.h"

namespace psctl {

// Which hidden units a training step drops. That depends on the seed, the step, the layer and the
// row's position in its pass, and so not on which worker has the row.
struct Dropout {
  float rate = 0;
  uint64_t seed = 0;
  uint64_t step = 0;
  size_t first_row = 0;
};

// Fully connected layers, each followed by a ReLU and dropout. With none, it passes values through.
// `weights` and `gradients` are those of the whole net.
class Mlp {
 public:
  // `layers` must outlive this.
  explicit Mlp(const std::vector<LinearShape>& layers) : layers_(layers), outputs_(layers.size()) {}

  // `x` must stay as it is until Backward. The result is valid until the next Forward.
  const float* Forward(const float* weights, size_t rows, const float* x, const Dropout& dropout,
                       bool training);

  // Spoils `dy`. Writes the layers' gradients unless `gradients` is null. If `wants_input`, returns
  // the input's gradient, which may be changed, and is valid until the next call.
  std::span<float> Backward(const float* weights, std::span<float> dy, float* gradients,
                            bool wants_input);

 private:
  const std::vector<LinearShape>& layers_;
  size_t rows_ = 0;
  const float* input_ = nullptr;
  float kept_scale_ = 1;
  std::vector<AlignedFloats> outputs_;
  std::array<AlignedFloats, 2> deltas_;  // A layer reads one and writes the other.
};

}  // namespace psctl
