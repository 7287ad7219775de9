// The ops that have weights for each column: `affine`, which follows a norm, and `leak`, which
// blends two values, as PReLU and Dice do.
#include "engine/graph/op.h"
#include "engine/ops/column_sums.h"

namespace psctl {
namespace {

Tensor AddRowOfWeights(NodeDefinition& node, std::string_view key, Tensor::Role role) {
  return node.AddTensor(node.attributes().String(key, std::nullopt), role, 1,
                        node.inputs()[0].width(), Tensor::Split::kNone);
}

// y = x * gain + bias.
class AffineOp final : public Op {
 public:
  explicit AffineOp(NodeDefinition& node)
      : gain_(AddRowOfWeights(node, "gain", Tensor::Role::kGain)),
        bias_(AddRowOfWeights(node, "bias", Tensor::Role::kBias)) {
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    const float* weights = call.context().weights;
    call.device().Launch({call.rows(), gain_.columns},
                         kernel::Affine{call.input(0), gain_.columns, weights + gain_.offset,
                                        weights + bias_.offset, call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    float* dy = call.output_gradient();
    if (float* gradients = call.context().weight_gradients) {
      auto& sums = call.State<ColumnSums>(call.device());
      sums.SumLikeOutput(call, dy, call.input(0), gradients + gain_.offset);
      sums.SumLikeOutput(call, dy, nullptr, gradients + bias_.offset);
    }
    if (!call.NeedsGradient(0)) return {};
    call.device().Launch(
        {call.rows(), gain_.columns},
        kernel::ScaleColumns{dy, gain_.columns, call.context().weights + gain_.offset});
    call.AddGradient(0, dy);
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.Add(onnx.Mul(inputs[0], OnnxBuilder::NameOf(gain_)), OnnxBuilder::NameOf(bias_));
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return Relabelled("affine", inputs[0]);
  }

 private:
  const Tensor gain_;
  const Tensor bias_;
};

// y = gated + slope * (x - gated), where x is the first input and gated the second.
class LeakOp final : public Op {
 public:
  explicit LeakOp(NodeDefinition& node)
      : slope_(AddRowOfWeights(node, "slope", Tensor::Role::kLeak)),
        is_residual_(node.attributes().Choice<size_t>("role", "plain", {"plain", "residual"}) ==
                     1) {
    if (node.inputs()[1].width() != slope_.columns) node.Fail("the inputs must be equally wide");
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    call.device().Launch({call.rows(), slope_.columns},
                         kernel::Leak{call.input(0), call.input(1), slope_.columns,
                                      call.context().weights + slope_.offset, call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const std::array dx = {call.NewGradient(0), call.NewGradient(1)};
    call.device().Launch({call.rows(), slope_.columns},
                         kernel::LeakGradient{call.input(0), call.input(1), slope_.columns,
                                              call.context().weights + slope_.offset,
                                              call.output_gradient(), dx[0], dx[1]});
    if (float* gradients = call.context().weight_gradients) {
      call.State<ColumnSums>(call.device())
          .SumLikeOutput(call, call.output_gradient(), nullptr, gradients + slope_.offset);
    }
    for (const size_t i : {0, 1}) {
      if (call.NeedsGradient(i)) call.AddGradient(i, dx.at(i));
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string removed = onnx.Apply("Sub", {inputs[0], inputs[1]});
    return onnx.Add(inputs[1], onnx.Mul(removed, OnnxBuilder::NameOf(slope_)));
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return is_residual_ ? inputs[1] : Relabelled("leak", inputs[1]);
  }

 private:
  const Tensor slope_;
  const bool
      is_residual_;  // Whether the inputs start equal, so that adding the op changes nothing.
};

}  // namespace

OpType AffineType() { return {"affine", 1, 1, OpType::New<AffineOp>}; }
OpType LeakType() { return {"leak", 2, 2, OpType::New<LeakOp>}; }

}  // namespace psctl
