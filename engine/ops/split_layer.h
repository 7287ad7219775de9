#pragma once

#include "engine/collective/collective.h"
#include "engine/device/device.h"
#include "engine/graph/net_shape.h"

namespace psctl {

// The product of a layer of which each rank has a slice. A rank multiplies its slice with the
// examples of all ranks, and gets the whole result for its own. The bias is the caller's to add,
// once, to that. Every rank makes the same calls, also without examples. Arrays are on the device.
//
// Split by columns, the inputs are all-gathered, and each rank's outputs are scattered back. Split
// by rows, each rank receives its columns of the inputs, and the outputs are summed over the ranks.
class SplitLayer {
 public:
  // All must outlive this.
  SplitLayer(Device& device, Collective& ranks, const Tensor& weights, Precision precision)
      : device_(device),
        ranks_(ranks),
        weights_(weights),
        precision_(precision),
        all_x_(device),
        all_y_(device),
        all_dx_(device),
        blocks_(device) {}

  // y = x * W. `rank_rows` has each rank's examples, and must stay as it is until Backward.
  Status Forward(std::span<const size_t> rank_rows, const float* slice, const float* x, float* y);

  // The slice's gradient is the sum over all ranks' examples. It is left out if that is null,
  // and the input's if there is no `dx`, which must be so on all ranks or none.
  Status Backward(const float* slice, const float* dy, float* slice_gradient,
                  std::optional<float*> dx);

 private:
  // The inputs or the outputs.
  struct Side {
    size_t width;
    bool sliced;
  };
  Side inputs() const { return {weights_.rows, weights_.split == Tensor::Split::kRows}; }
  Side outputs() const { return {weights_.columns, weights_.split == Tensor::Split::kColumns}; }

  // Spread turns this rank's examples, with all columns, into all ranks' examples, with the columns
  // of this rank's slice. Collect goes the other way, so each is the backward pass of the other.
  Status Spread(Side side, const float* own, float* all);
  Status Collect(Side side, const float* all, float* own);

  void Multiply(Product product);

  // Sets both lists of sizes. Returns room for this rank's examples, in a block for each rank.
  float* Measure(Side side);
  template <typename Copy>
  void ForEachBlock(Side side, Copy copy);

  Device& device_;
  Collective& ranks_;
  const Tensor& weights_;
  const Precision precision_;
  std::span<const size_t> rank_rows_;
  std::vector<size_t> own_sizes_;
  std::vector<size_t> all_sizes_;
  DeviceArray<float> all_x_;
  DeviceArray<float> all_y_;  // Or their gradients.
  DeviceArray<float> all_dx_;
  DeviceArray<float> blocks_;
};

}  // namespace psctl
