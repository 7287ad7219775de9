// The op `layer_norm`, which gives each row a mean of 0 and a variance of 1.
#include "engine/graph/op.h"

namespace psctl {
namespace {

class LayerNormOp final : public Op {
 public:
  explicit LayerNormOp(NodeDefinition& node) { node.SetOutput(node.inputs()[0]); }

  Status Forward(OpCall& call) const override {
    call.device().Launch({call.rows(), 1},
                         kernel::NormalizeRow{call.input(0), call.output_width(),
                                              Scales(call).Room(call.rows()), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    call.device().Launch({call.rows(), 1},
                         kernel::RowNormGradient{call.output(), call.output_width(),
                                                 Scales(call).data(), call.output_gradient()});
    call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const auto mean = [&onnx](const std::string& x) {
      return onnx.Apply("ReduceMean", {x}, "axes", OnnxBuilder::Ints{1});
    };
    const std::string centred = onnx.Apply("Sub", {inputs[0], mean(inputs[0])});
    const std::string variance =
        onnx.Add(mean(onnx.Mul(centred, centred)), onnx.Floats({kernel::kNormEpsilon}));
    return onnx.Apply("Div", {centred, onnx.Apply("Sqrt", {variance})});
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return Relabelled("layer_norm", inputs[0]);
  }

  ColumnLabels LabelMixtures(std::span<const ColumnLabels> inputs) const override {
    ColumnLabel all;
    for (const ColumnLabel& column : inputs[0]) all.id += Mix(column.id + 1);
    return {all};
  }

 private:
  static DeviceArray<float>& Scales(OpCall& call) {
    return call.State<DeviceArray<float>>(call.device());
  }
};

}  // namespace

OpType LayerNormType() { return {"layer_norm", 1, 1, OpType::New<LayerNormOp>}; }

}  // namespace psctl
