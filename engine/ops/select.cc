// The op `select`, which takes some `columns` of its input, and divides them into `fields`.
#include "engine/graph/op.h"

namespace psctl {
namespace {

class SelectOp final : public Op {
 public:
  explicit SelectOp(NodeDefinition& node)
      : columns_(node.ReadPositions("columns", node.inputs()[0].width())) {
    node.SetOutputInFields(columns_.size());
  }

  Status Forward(OpCall& call) const override {
    call.device().Launch({call.rows(), columns_.size()},
                         kernel::GatherColumns{call.input(0), call.input_width(0), Columns(call),
                                               columns_.size(), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    call.device().Launch(
        {call.rows(), columns_.size()},
        kernel::ScatterColumns{call.output_gradient(), Columns(call), columns_.size(),
                               call.GradientSoFar(0), call.input_width(0)});
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.Gather(inputs[0], columns_);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return LabelsAt(inputs[0], columns_);
  }

  SharedColumns FindSharedColumns(std::span<const SharedColumns> inputs) const override {
    SharedColumns chosen;
    for (const size_t column : columns_) chosen.push_back(inputs[0][column]);
    return chosen;
  }

 private:
  const size_t* Columns(OpCall& call) const {
    return call.State<DeviceArray<size_t>>(call.device(), columns_).data();
  }

  const std::vector<size_t> columns_;
};

}  // namespace

OpType SelectType() { return {"select", 1, 1, OpType::New<SelectOp>}; }

}  // namespace psctl
