// The op `concat`, which puts its inputs side by side, and divides the result into `fields`.
#include "engine/base/bytes.h"
#include "engine/graph/op.h"

namespace psctl {
namespace {

class ConcatOp final : public Op {
 public:
  explicit ConcatOp(NodeDefinition& node) {
    size_t width = 0;
    for (const Shape& input : node.inputs()) width += input.width();
    node.SetOutputInFields(width);
  }

  Status Forward(OpCall& call) const override {
    float* y = call.NewOutput();
    for (size_t i = 0, first = 0; i < call.input_count(); first += call.input_width(i++)) {
      const size_t width = call.input_width(i);
      call.device().Launch({call.rows(), width},
                           kernel::CopyBlock{call.input(i), width, y + first, call.output_width()});
    }
    return {};
  }

  Status Backward(OpCall& call) const override {
    for (size_t i = 0, first = 0; i < call.input_count(); first += call.input_width(i++)) {
      if (!call.NeedsGradient(i)) continue;
      const size_t width = call.input_width(i);
      float* dx = call.NewGradient(i);
      call.device().Launch({call.rows(), width}, kernel::CopyBlock{call.output_gradient() + first,
                                                                   call.output_width(), dx, width});
      call.AddGradient(i, dx);
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.Apply("Concat", {inputs.begin(), inputs.end()}, "axis", 1);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels;
    for (const ColumnLabels& input : inputs) AppendAll(input, &labels);
    return labels;
  }

  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    SharedColumns all;
    for (const SharedColumns& input : inputs) all.insert(all.end(), input.begin(), input.end());
    return all;
  }
};

}  // namespace

OpType ConcatType() { return {"concat", 2, OpType::kAnyNumber, OpType::New<ConcatOp>}; }

}  // namespace psctl
