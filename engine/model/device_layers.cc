#include "engine/model/device_layers.h"

namespace psctl {

DeviceLayers::DeviceLayers(Device& device, Collective* ranks, const NetShape& shape)
    : device_(device), weights_(device), gradients_(device), pieces_(device) {
  weights_.Room(shape.weight_count);
  gradients_.Room(shape.weight_count);
  for (const Tensor& tensor : shape.tensors) {
    if (tensor.split == ModelSpec::Split::kNone) continue;
    PSCTL_CHECK(ranks != nullptr);
    split_.try_emplace(tensor.name, device, *ranks, tensor);
  }
}

void DeviceLayers::Begin(const Step& step, const float* values, float* gradients) {
  rows_ = step.batch.count;
  rank_rows_ = step.rank_rows;
  host_weights_ = values;
  host_gradients_ = gradients;
}

const float* DeviceLayers::Upload(const Tensor& tensor) {
  device_.Upload(host_weights_ + tensor.offset, tensor.size() * sizeof(float),
                 weights_.data() + tensor.offset);
  return Weights(tensor);
}

void DeviceLayers::Download(const Tensor& tensor) {
  device_.Download(gradients_.data() + tensor.offset, tensor.size() * sizeof(float),
                   host_gradients_ + tensor.offset);
}

Status DeviceLayers::Forward(const LinearShape& layer, bool relu, const float* x, float* y) {
  const float* weights = Upload(layer.weights);
  if (const auto split = split_.find(layer.weights.name); split != split_.end()) {
    PSCTL_TRY(split->second.Forward(rank_rows_, weights, x, y));
  } else {
    device_.Multiply({rows_, layer.outputs(), layer.inputs(), {x}, {weights}, y});
  }
  if (layer.bias.size() == 0) return {};
  device_.Launch({rows_, layer.outputs()},
                 kernel::AddBias{y, layer.outputs(), Upload(layer.bias), relu});
  return {};
}

Status DeviceLayers::Backward(const LinearShape& layer, const float* x, const float* dy,
                              std::optional<float*> dx) {
  const float* weights = Weights(layer.weights);
  float* gradient = host_gradients_ != nullptr ? gradients_.data() + layer.weights.offset : nullptr;
  const auto split = split_.find(layer.weights.name);
  if (split != split_.end()) {
    PSCTL_TRY(split->second.Backward(weights, dy, gradient, dx));
  } else if (gradient != nullptr) {
    device_.Multiply({layer.inputs(), layer.outputs(), rows_, {x, true}, {dy}, gradient});
  }
  if (gradient != nullptr) Download(layer.weights);
  SumGradient(layer.bias, dy, layer.outputs());
  if (dx && split == split_.end()) {
    device_.Multiply({rows_, layer.inputs(), layer.outputs(), {dy}, {weights, true}, *dx});
  }
  return {};
}

void DeviceLayers::SumGradient(const Tensor& tensor, const float* x, size_t width,
                               const size_t* columns, const float* row_weights) {
  if (host_gradients_ == nullptr) return;
  const size_t count = tensor.size();
  const size_t pieces = CountPieces(rows_);
  device_.Launch({pieces, count}, kernel::SumColumns{x, rows_, width, columns, count, row_weights,
                                                     pieces_.Room(pieces * count)});
  device_.Launch({1, count}, kernel::SumPieces<float>{pieces_.data(), count, nullptr, pieces,
                                                      gradients_.data() + tensor.offset});
  Download(tensor);
}

}  // namespace psctl
