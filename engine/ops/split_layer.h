#pragma once

#include "engine/collective/collective.h"
#include "engine/device/device.h"
#include "engine/graph/net_shape.h"

namespace psctl {

// The matrix product of a layer whose weights are split among ranks (tensor parallelism). Each rank
// multiplies its slice by the examples of all ranks, and receives the complete result for its own
// examples. The caller adds the bias to that result. Every rank must make the same calls, even if
// it has no examples. Arrays are on the device.
//
// If the weights are split by columns, the inputs are all-gathered, and each rank's outputs are
// scattered back. If they are split by rows, each rank receives its columns of the inputs, and the
// outputs are summed over the ranks.
class SplitLayer {
 public:
  // `device`, `ranks` and `weights` must outlive this object.
  SplitLayer(Device& device, Collective& ranks, const Tensor& weights)
      : device_(device),
        ranks_(ranks),
        weights_(weights),
        all_x_(device),
        all_y_(device),
        all_dx_(device),
        blocks_(device) {}

  // y = x * W. `rank_rows` holds each rank's number of examples, and must not change until Backward
  // returns. Backward has the same precision.
  Status Forward(std::span<const size_t> rank_rows, Precision precision, const float* slice,
                 const float* x, float* y);

  // Writes the slice's gradient, summed over all ranks' examples, unless `slice_gradient` is null.
  // Writes the input's gradient if `dx` is given. Either all ranks or none must give `dx`.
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

  // Fills own_sizes_ and all_sizes_ with the bytes to exchange with each rank. If the side is
  // sliced, returns a buffer for this rank's examples, with one block for each rank; otherwise
  // null.
  float* Measure(Side side);
  template <typename Copy>
  void ForEachBlock(Side side, Copy copy);

  Device& device_;
  Collective& ranks_;
  const Tensor& weights_;
  Precision precision_ = Precision::kFp32;
  std::span<const size_t> rank_rows_;
  std::vector<size_t> own_sizes_;
  std::vector<size_t> all_sizes_;
  DeviceArray<float> all_x_;
  DeviceArray<float> all_y_;  // The outputs in Forward, and their gradients in Backward.
  DeviceArray<float> all_dx_;
  DeviceArray<float> blocks_;
};

}  // namespace psctl
