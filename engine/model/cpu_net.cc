#include <algorithm>
#include <array>

#include "engine/model/data_norm.h"
#include "engine/model/linear.h"
#include "engine/model/net.h"
#include "engine/model/pooling.h"

namespace psctl {
namespace {

class CpuNet final : public Net {
 public:
  CpuNet(const Job& job, const Phase& phase, const NetShape& shape)
      : job_(job), phase_(phase), shape_(shape), activations_(shape.layers.size() + 1) {}

  std::span<const float> Forward(const Step& step, const DenseValues& values,
                                 DenseValues* gradients) override {
    const size_t rows = step.batch.count;
    std::vector<float>& input = activations_[0];
    input.resize(rows * shape_.input_width);
    Pool(job_, phase_, shape_, step, input.data());
    if (phase_.data_norm) {
      norm_.Forward(values.summary, input,
                    gradients != nullptr ? gradients->summary.data() : nullptr);
    }
    for (size_t i = 0; i < shape_.layers.size(); ++i) {
      const LinearShape& layer = shape_.layers[i];
      const bool last = i + 1 == shape_.layers.size();
      activations_[i + 1].resize(rows * layer.outputs());
      LinearForward(layer, values.weights.data(), last ? Activation::kNone : Activation::kRelu,
                    rows, activations_[i].data(), activations_[i + 1].data());
    }
    return activations_.back();
  }

  void Backward(std::span<const float> logit_gradients, const DenseValues& values, Step* step,
                DenseValues* gradients) override {
    const size_t rows = step->batch.count;
    const float* dy = logit_gradients.data();
    std::span<float> dx;
    for (size_t i = shape_.layers.size(); i-- > 0; dy = dx.data()) {
      const LinearShape& layer = shape_.layers[i];
      if (phase_.trains_dense) {
        LinearWeightGradients(layer, rows, activations_[i].data(), dy, gradients->weights.data());
      }
      if (i == 0 && !phase_.TrainsAnyTable()) return;
      std::vector<float>& buffer = deltas_[i % 2];
      buffer.resize(std::max(buffer.size(), activations_[i].size()));
      dx = std::span(buffer).first(activations_[i].size());
      LinearInputGradient(layer, values.weights.data(), rows, dy, dx.data());
      if (i > 0) ReluBackward(dx.size(), activations_[i].data(), dx.data());
    }
    if (phase_.data_norm) norm_.Backward(dx);
    Unpool(job_, phase_, shape_, dx.data(), step);
  }

 private:
  const Job& job_;
  const Phase& phase_;
  const NetShape& shape_;
  DataNorm norm_;
  std::vector<std::vector<float>> activations_;  // Each layer's input, then the logits.
  std::array<std::vector<float>, 2> deltas_;     // A layer reads one and writes the other.
};

}  // namespace

std::unique_ptr<Net> NewCpuNet(const Job& job, size_t phase, const NetShape& shape) {
  return std::make_unique<CpuNet>(job, job.phases[phase], shape);
}

}  // namespace psctl
