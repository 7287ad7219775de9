#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/ops/packed_linear.h"

namespace psctl {

// Which hidden units a training step drops. That depends on the seed, the step, the layer and the
// row's position in its pass, and so not on which worker has the row.
struct Dropout {
  float rate = 0;
  uint64_t seed = 0;
  uint64_t step = 0;
  size_t first_row = 0;
};

// Fully connected layers on the host, each followed by a ReLU and dropout. In training, it leaves
// units that hardly fire out of its products. `weights` and `gradients` are those of the whole net.
class Mlp {
 public:
  // `layers` must not be empty, and must outlive this object.
  explicit Mlp(const std::vector<LinearShape>& layers)
      : layers_(layers), levels_(layers.size() + 1) {}

  // `x` must stay as it is until Backward. The result is valid until the next Forward.
  const float* Forward(const float* weights, size_t rows, const float* x, const Dropout& dropout,
                       bool training);

  // Overwrites `dy`. Writes the layers' gradients unless `gradients` is null. If `wants_input`,
  // returns the input's gradient, which the caller may modify, and which is valid until the next
  // call. REQUIRES: the last Forward was for training.
  std::span<float> Backward(const float* weights, std::span<float> dy, float* gradients,
                            bool wants_input);

 private:
  // The input, or the output of a layer.
  struct Level {
    Packed packed() const { return {sparsity, values}; }

    ActivationSparsity sparsity;
    const float* values = nullptr;  // Packed to `sparsity`.
    AlignedFloats plain;
    AlignedFloats buffer;
  };

  const std::vector<LinearShape>& layers_;
  PackedLinear linear_;
  float kept_scale_ = 1;
  std::vector<Level> levels_;
  // Gradient buffers: each layer reads one and writes the other.
  std::array<AlignedFloats, 2> deltas_;
};

}  // namespace psctl
