// The op `activation`, which applies a function to each number.
#include "engine/base/cpu.h"
#include "engine/device/exponentials.h"
#include "engine/graph/op.h"

namespace psctl {
namespace {

PSCTL_VECTORIZED void ActivateOnHost(kernel::Function function, const float* __restrict x,
                                     size_t count, float* __restrict y) {
  if (function == kernel::Function::kSigmoid) {
    for (size_t i = 0; i < count; ++i) y[i] = FastSigmoid(x[i]);
  } else if (function == kernel::Function::kTanh) {
    for (size_t i = 0; i < count; ++i) y[i] = FastTanh(x[i]);
  } else {
    for (size_t i = 0; i < count; ++i) y[i] = x[i] < 0 ? 0 : x[i];
  }
}

class ActivationOp final : public Op {
 public:
  explicit ActivationOp(NodeDefinition& node)
      : function_(node.attributes().Choice<kernel::Function>("function", std::nullopt,
                                                             {"relu", "sigmoid", "tanh"})) {
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    if (call.on_host()) {
      ActivateOnHost(function_, call.input(0), call.output_size(), call.NewOutput());
      return {};
    }
    call.device().Launch({1, call.output_size()},
                         kernel::Activate{function_, call.input(0), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    call.device().Launch(
        {1, call.output_size()},
        kernel::ActivationGradient{function_, call.output(), call.output_gradient()});
    call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.Apply(OnnxName(), {inputs[0]});
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return Relabelled(OnnxName(), inputs[0]);
  }

 private:
  const char* OnnxName() const {
    return std::array{"Relu", "Sigmoid", "Tanh"}.at(static_cast<size_t>(function_));
  }

  const kernel::Function function_;
};

}  // namespace

OpType ActivationType() { return {"activation", 1, 1, OpType::New<ActivationOp>}; }

}  // namespace psctl
