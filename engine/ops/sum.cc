// The op `sum`, which adds up some `columns` of its input, each times a weight if it has `weights`.
#include "engine/graph/op.h"
#include "engine/ops/column_sums.h"

namespace psctl {
namespace {

class SumOp final : public Op {
 public:
  explicit SumOp(NodeDefinition& node)
      : columns_(node.ReadPositions("columns", node.inputs()[0].width())) {
    if (const std::optional<std::string> name = node.attributes().OptionalString("weights")) {
      weights_ = node.AddTensor(*name, Tensor::Role::kLinearWeights, columns_.size(), 1,
                                Tensor::Split::kNone);
    }
    node.SetOutput({1, 1});
  }

  Status Forward(OpCall& call) const override {
    call.device().Launch({call.rows(), 1},
                         kernel::SumRow{call.input(0), Columns(call), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const kernel::WeightedColumns of = Columns(call);
    const float* dy = call.output_gradient();
    float* gradients = call.context().weight_gradients;
    if (weights_ && gradients != nullptr) {
      StateOf(call).weight_sums.Sum(
          {call.input(0), call.rows(), of.width, of.columns, of.count, dy},
          gradients + weights_->offset);
    }
    if (!call.NeedsGradient(0)) return {};
    call.device().Launch({call.rows(), of.count},
                         kernel::SpreadOverRow{dy, of, call.GradientSoFar(0)});
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string x = onnx.Gather(inputs[0], columns_);
    if (!weights_) return onnx.Sum(x, {1}, true);
    return onnx.Apply("MatMul", {x, OnnxBuilder::NameOf(*weights_)});
  }

  ColumnLabels LabelWeightRows(std::span<const ColumnLabels> inputs) const override {
    return LabelsAt(inputs[0], columns_);
  }

 private:
  struct State {
    State(Device& device, std::span<const size_t> positions)
        : columns(device, positions), weight_sums(device) {}

    DeviceArray<size_t> columns;
    ColumnSums weight_sums;
  };

  State& StateOf(OpCall& call) const { return call.State<State>(call.device(), columns_); }

  kernel::WeightedColumns Columns(OpCall& call) const {
    return {call.input_width(0), StateOf(call).columns.data(), columns_.size(),
            weights_ ? call.context().weights + weights_->offset : nullptr};
  }

  const std::vector<size_t> columns_;
  std::optional<Tensor> weights_;
};

}  // namespace

OpType SumType() { return {"sum", 1, 1, OpType::New<SumOp>}; }

}  // namespace psctl
