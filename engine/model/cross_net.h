#pragma once

#include <span>
#include <vector>

#include "engine/base/aligned.h"
#include "engine/model/net_shape.h"

namespace psctl {

// The cross layers of DCN-V2. With none, it passes values through. `weights` and `gradients` are
// those of the whole net.
class CrossNet {
 public:
  // `layers` must outlive this.
  explicit CrossNet(const std::vector<CrossShape>& layers)
      : layers_(layers), states_(layers.size()) {}

  // `x0` must stay as it is until Backward. The result is valid until the next Forward.
  const float* Forward(const float* weights, size_t rows, const float* x0, bool training);

  // Turns the gradient of the output into that of the input, in place. Writes the layers' gradients
  // unless `gradients` is null.
  void Backward(const float* weights, std::span<float> dy, float* gradients);

 private:
  struct State {
    AlignedFloats narrow;  // down(x)
    AlignedFloats gate;    // up(down(x))
    AlignedFloats output;
  };

  const std::vector<CrossShape>& layers_;
  size_t rows_ = 0;
  const float* x0_ = nullptr;
  std::vector<State> states_;
  AlignedFloats dx0_;
  AlignedFloats dgate_;
  AlignedFloats dnarrow_;
  AlignedFloats dx_;
};

}  // namespace psctl
