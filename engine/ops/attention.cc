// The op `attention`: scaled dot-product attention among the items of each example, with several
// `heads`. Its inputs are the queries, the keys and the values.
#include "engine/graph/op.h"

namespace psctl {
namespace {

class AttentionOp final : public Op {
 public:
  explicit AttentionOp(NodeDefinition& node)
      : axis_(node.ItemsOfInput(0)),
        heads_(node.attributes().Integer("heads", 1, 1, INT64_MAX)),
        dim_(node.inputs()[0].width() / heads_) {
    for (const Shape& input : node.inputs()) {
      if (input.width() == heads_ * dim_) continue;
      node.Fail(fmt::format("the inputs must have one width, which {} heads can share", heads_));
    }
    node.SetOutput({1, heads_ * dim_});
  }

  Status Forward(OpCall& call) const override {
    StateOf(call).log_totals.Room(call.rows() * heads_);
    call.device().Launch({call.rows(), heads_}, kernel::Attend{Inputs(call), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const std::array dx = {call.NewGradient(0), call.NewGradient(1), call.NewGradient(2)};
    const float* dy = call.output_gradient();
    float* means = StateOf(call).means.Room(call.rows() * heads_);
    call.device().Launch({call.rows(), heads_},
                         kernel::QueryGradient{Inputs(call), call.output(), dy, means, dx[0]});
    call.device().Launch({call.rows(), heads_},
                         kernel::KeyAndValueGradients{Inputs(call), dy, means, dx[1], dx[2]});
    for (const size_t i : {0, 1, 2}) {
      if (call.NeedsGradient(i)) call.AddGradient(i, dx.at(i));
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    using Ints = OnnxBuilder::Ints;
    const auto by_head = [&](const std::string& x, const Ints& order) {
      const Ints sizes = {static_cast<int64_t>(heads_), static_cast<int64_t>(dim_)};
      return onnx.Apply("Transpose", {onnx.ByExample(x, axis_, sizes)}, "perm", order);
    };
    const std::string products =
        onnx.Apply("MatMul", {by_head(inputs[0], {0, 2, 1, 3}), by_head(inputs[1], {0, 2, 3, 1})});
    std::string mask = onnx.ItemsOf(axis_).mask;
    // A 0 keeps the number of examples. The keys are on the last axis.
    if (!mask.empty()) mask = onnx.Apply("Reshape", {mask, onnx.Integers({0, 1, 1, -1})});
    const std::string weights =
        onnx.MaskedSoftmax(onnx.Mul(products, onnx.Floats({scale()})), mask, 3);
    const std::string sums = onnx.Apply("MatMul", {weights, by_head(inputs[2], {0, 2, 1, 3})});
    return onnx.AsRows(onnx.Apply("Transpose", {sums}, "perm", Ints{0, 2, 1, 3}), heads_ * dim_);
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return Relabelled("attention", inputs[2]);
  }

 private:
  struct State {
    explicit State(Device& device) : log_totals(device), means(device) {}

    DeviceArray<float> log_totals;
    DeviceArray<float> means;
  };

  static State& StateOf(OpCall& call) { return call.State<State>(call.device()); }

  float scale() const { return 1 / std::sqrt(static_cast<float>(dim_)); }

  kernel::Attention Inputs(OpCall& call) const {
    return {call.output_items(), heads_,        dim_,          scale(),
            call.input(0),       call.input(1), call.input(2), StateOf(call).log_totals.data()};
  }

  const ItemAxis axis_;
  const size_t heads_;
  const size_t dim_;
};

}  // namespace

OpType AttentionType() { return {"attention", 3, 3, OpType::New<AttentionOp>}; }

}  // namespace psctl
