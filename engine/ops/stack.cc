// The ops `unstack`, which cuts each example's row into equal items, and `stack`, which joins such
// items again. Neither moves any numbers.
#include "engine/graph/op.h"

namespace psctl {
namespace {

class RegroupOp : public Op {
 public:
  Status Forward(OpCall& call) const override {
    call.SetOutput(call.input(0));
    return {};
  }

  Status Backward(OpCall& call) const override {
    call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    return onnx.AsRows(inputs[0], shape_.width());
  }

 protected:
  RegroupOp(NodeDefinition& node, const Shape& shape) : shape_(shape) { node.SetOutput(shape); }

  const Shape& shape() const { return shape_; }

 private:
  const Shape shape_;
};

class UnstackOp final : public RegroupOp {
 public:
  explicit UnstackOp(NodeDefinition& node) : RegroupOp(node, ShapeOf(node)) {}

  // A column means the same in every item, however many there are.
  ColumnLabels LabelColumns(std::span<const ColumnLabels> /*inputs*/) const override {
    ColumnLabels labels;
    for (size_t i = 0; i < shape().width(); ++i) labels.push_back({Hash("unstack", i)});
    return labels;
  }

 private:
  static Shape ShapeOf(NodeDefinition& node) {
    const Shape input = node.inputs()[0];
    const size_t items = node.attributes().Integer("items", 1, 1, INT64_MAX);
    if (input.items || input.width() % items != 0) {
      node.Fail(
          fmt::format("the input must have a row for each example that makes {} items", items));
    }
    return {1, input.width() / items, ItemAxis{std::nullopt, items}};
  }
};

// The second input is what the items were cut from. It only tells warm starts which item is which.
class StackOp final : public RegroupOp {
 public:
  explicit StackOp(NodeDefinition& node) : RegroupOp(node, ShapeOf(node)) {}

  Status Backward(OpCall& call) const override {
    return call.NeedsGradient(0) ? RegroupOp::Backward(call) : Status();
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels;
    for (size_t item = 0; item < shape().fields; ++item) {
      const ColumnLabel& origin = inputs[1][item * inputs[1].size() / shape().fields];
      for (const ColumnLabel& column : inputs[0]) labels.push_back(column.With("stack", origin));
    }
    return labels;
  }

 private:
  static Shape ShapeOf(NodeDefinition& node) {
    const ItemAxis items = node.ItemsOfInput(0);
    if (items.sequence) node.Fail("a sequence's items cannot be stacked");
    return {items.length, node.inputs()[0].width()};
  }
};

}  // namespace

OpType UnstackType() { return {"unstack", 1, 1, OpType::New<UnstackOp>, false, nullptr, true}; }
OpType StackType() { return {"stack", 2, 2, OpType::New<StackOp>, false, nullptr, true}; }

}  // namespace psctl
