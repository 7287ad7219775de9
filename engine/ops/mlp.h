#pragma once

#include <array>
#include <optional>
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

// Fully connected layers on the host, each followed by an activation and dropout. In training, it
// leaves ReLU units that hardly fire out of its products. `weights` and `gradients` are those of
// the whole net.
class Mlp {
 public:
  enum class Units { kRelu, kSilu };

  // `layers` must not be empty, and must outlive this object. Each has a bias.
  explicit Mlp(const std::vector<LinearShape>& layers, Units units = Units::kRelu)
      : layers_(layers), units_(units), levels_(layers.size() + 1) {}

  // `x` must stay as it is until Backward. The result is valid until the next Forward.
  const float* Forward(const float* weights, size_t rows, const float* x, const Dropout& dropout,
                       bool training);

  // Overwrites `dy`. Writes the layers' gradients unless `gradients` is null.
  // REQUIRES: the last Forward was for training.
  void Backward(const float* weights, std::span<float> dy, float* gradients,
                std::optional<InputGradient> dx);

 private:
  // The input, or the output of a layer.
  struct Level {
    Packed packed() const { return {sparsity, values}; }

    ActivationSparsity sparsity;
    const float* values = nullptr;  // Packed to `sparsity`.
    AlignedFloats plain;
    AlignedFloats buffer;  // For ReLUs, the packed values. For SiLUs, their slopes.
  };

  const std::vector<LinearShape>& layers_;
  const Units units_;
  PackedLinear linear_;
  float kept_scale_ = 1;
  std::vector<Level> levels_;
  // Gradient buffers: each layer reads one and writes the other.
  std::array<AlignedFloats, 2> deltas_;
};

}  // namespace psctl
