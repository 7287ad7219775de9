#pragma once

#include <map>

#include "engine/model/split_layer.h"

namespace psctl {

// A net's weights and their gradients on a device, and its fully connected layers. Each tensor is
// uploaded when it is first needed, and its gradient downloaded as soon as it is known, so the
// copies run beside the other layers' work. Arrays are on the device, with a row for each example.
class DeviceLayers {
 public:
  // `ranks` is needed only for split layers. All must outlive this.
  DeviceLayers(Device& device, Collective* ranks, const NetShape& shape);

  // Begins a step. `values` must last until its end. `gradients` is null if it needs none.
  void Begin(const Step& step, const float* values, float* gradients);
  size_t rows() const { return rows_; }

  // Call it once a step for each tensor, and Weights after that.
  const float* Upload(const Tensor& tensor);
  const float* Weights(const Tensor& tensor) const { return weights_.data() + tensor.offset; }

  // y = x * W + b, and then a ReLU if so asked.
  Status Forward(const LinearShape& layer, bool relu, const float* x, float* y);

  // `dy` is the gradient before the ReLU.
  Status Backward(const LinearShape& layer, const float* x, const float* dy,
                  std::optional<float*> dx);

  // Gives a tensor, as its gradient, the sums over the rows of some columns of x[rows][width].
  // `columns` and `row_weights` are as in kernel::SumColumns.
  void SumGradient(const Tensor& tensor, const float* x, size_t width,
                   const size_t* columns = nullptr, const float* row_weights = nullptr);

 private:
  void Download(const Tensor& tensor);

  Device& device_;
  std::map<std::string, SplitLayer> split_;  // By the name of the weights.
  DeviceArray<float> weights_;
  DeviceArray<float> gradients_;
  DeviceArray<float> pieces_;

  size_t rows_ = 0;
  std::span<const size_t> rank_rows_;
  const float* host_weights_ = nullptr;
  float* host_gradients_ = nullptr;
};

inline size_t CountPieces(size_t terms) {
  return (terms + kernel::kPieceTerms - 1) / kernel::kPieceTerms;
}

}  // namespace psctl
