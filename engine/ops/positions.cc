// The op `positions`, which adds a learnt vector to each item of a sequence. The vector depends on
// how many items are newer, so the newest always gets the same one.
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// What the kernel computes, in one pass over the items.
PSCTL_VECTORIZED void SumByPositionOnHost(kernel::SumByPosition sum) {
  std::fill_n(sum.dpositions, sum.count * sum.width, 0.0F);
  for (size_t item = 0; item < sum.items.begins[sum.examples]; ++item) {
    const size_t position = std::min(sum.items.AgeOf(item), sum.count - 1);
    AddScaled(1, sum.dy + item * sum.width, sum.width, sum.dpositions + position * sum.width);
  }
}

class PositionsOp final : public Op {
 public:
  explicit PositionsOp(NodeDefinition& node) : axis_(node.ItemsOfInput(0)) {
    // Older items share the last vector, so that a step's cost does not follow max_length.
    constexpr size_t kMaxPositions = 256;
    if (!axis_.sequence) node.Fail("the input must come from a sequence");
    positions_ = node.AddTensor(node.attributes().String("weights", std::nullopt),
                                Tensor::Role::kPositions, std::min(axis_.length, kMaxPositions),
                                node.inputs()[0].width(), Tensor::Split::kNone);
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    call.device().Launch(
        {call.rows(), positions_.columns},
        kernel::AddPositions{call.output_items(), call.input(0), positions_.columns,
                             call.context().weights + positions_.offset, positions_.rows,
                             call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    if (float* gradients = call.context().weight_gradients) {
      const kernel::SumByPosition sum = {call.output_items(),    call.examples(),
                                         call.output_gradient(), positions_.columns,
                                         positions_.rows,        gradients + positions_.offset};
      if (call.on_host()) {
        SumByPositionOnHost(sum);
      } else {
        call.device().Launch({positions_.rows, positions_.columns}, sum);
      }
    }
    if (call.NeedsGradient(0)) call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    using Type = OnnxBuilder::Type;
    const std::string mask = onnx.ItemsOf(axis_).mask;
    const std::string second_axis = onnx.Apply("Squeeze", {onnx.Integers({1})});
    const std::string ages =
        onnx.Apply("Sub", {onnx.Sum(mask, {1}, true), onnx.Apply("CumSum", {mask, second_axis})});
    const std::string last = onnx.Floats({static_cast<float>(positions_.rows - 1)});
    const std::string rows = onnx.Apply("Cast", {onnx.Apply("Min", {ages, last})}, "to",
                                        static_cast<int64_t>(Type::kInt64));
    const std::string vectors = onnx.Apply("Gather", {OnnxBuilder::NameOf(positions_), rows});
    return onnx.Add(inputs[0], onnx.AsRows(vectors, positions_.columns));
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

  ColumnLabels LabelWeightRows(std::span<const ColumnLabels> /*inputs*/) const override {
    ColumnLabels labels;
    for (size_t age = 0; age < positions_.rows; ++age) labels.push_back({age});
    return labels;
  }

 private:
  const ItemAxis axis_;
  Tensor positions_;
};

}  // namespace

OpType PositionsType() { return {"positions", 1, 1, OpType::New<PositionsOp>}; }

}  // namespace psctl
