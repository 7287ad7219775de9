#pragma once

#include <vector>

#include "engine/base/aligned.h"
#include "engine/ops/linear_math.h"

namespace psctl {

// DCN-V2's cross layers on the host: y = x * (y W + b) + y, starting from y = x. Each layer makes
// one pass over its values in each direction, besides its matrix products. `weights` and
// `gradients` are those of the whole net.
class CrossLayers {
 public:
  // `layers` must not be empty, and must outlive this object. Each has a bias, and is square.
  explicit CrossLayers(const std::vector<LinearShape>& layers)
      : layers_(layers), factors_(layers.size()), outputs_(layers.size()) {}

  // The result is valid until the next Forward.
  const float* Forward(const float* weights, size_t rows, const float* x, bool training);

  // Turns `dy` into the gradient of x. Writes the layers' gradients unless `gradients` is null.
  // REQUIRES: the last call was Forward, with the same arguments.
  void Backward(const float* weights, size_t rows, const float* x, float* dy, float* gradients);

 private:
  const std::vector<LinearShape>& layers_;
  std::vector<AlignedFloats> factors_;  // For each layer: y W + b, and later its gradient.
  std::vector<AlignedFloats> outputs_;
  AlignedFloats direct_;  // The gradient that reaches x as a factor of the later layers.
};

}  // namespace psctl
