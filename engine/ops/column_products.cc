// The op `column_products`: the sum of the products of its input's `left` and `right` columns. A
// column may be listed many times.
#include <algorithm>

#include "engine/graph/op.h"

namespace psctl {
namespace {

class ColumnProductsOp final : public Op {
 public:
  explicit ColumnProductsOp(NodeDefinition& node)
      : width_(node.inputs()[0].width()),
        left_(ReadList(node, "left")),
        right_(ReadList(node, "right")) {
    node.SetOutput({1, 1});
    if (left_.empty() || left_.size() != right_.size()) {
      node.Fail("expected equally many left and right columns");
      return;
    }
    std::vector<std::pair<size_t, size_t>> pairs;
    for (size_t i = 0; i < left_.size(); ++i) {
      pairs.emplace_back(left_[i], right_[i]);
      pairs.emplace_back(right_[i], left_[i]);
    }
    std::ranges::sort(pairs);
    for (const auto& [column, partner] : pairs) {
      begins_.resize(column + 1, partners_.size());
      partners_.push_back(partner);
    }
    begins_.resize(width_ + 1, partners_.size());
  }

  Status Forward(OpCall& call) const override {
    const State& state = call.State<State>(*this, call.device());
    call.device().Launch({call.rows(), 1}, kernel::SumColumnProducts{
                                               call.input(0), width_, state.left.data(),
                                               state.right.data(), left_.size(), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const State& state = call.State<State>(*this, call.device());
    call.device().Launch(
        {call.rows(), width_},
        kernel::AddPartners{call.input(0), width_, state.begins.data(), state.partners.data(),
                            call.output_gradient(), call.GradientSoFar(0)});
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string left = onnx.Gather(inputs[0], left_);
    return onnx.Sum(onnx.Mul(left, onnx.Gather(inputs[0], right_)), {1}, true);
  }

  ColumnLabels LabelMixtures(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels pairs;
    for (size_t i = 0; i < left_.size(); ++i) {
      pairs.push_back({Mix(inputs[0][left_[i]].id) + Mix(inputs[0][right_[i]].id)});
    }
    return pairs;
  }

 private:
  struct State {
    State(const ColumnProductsOp& op, Device& device)
        : left(device, op.left_),
          right(device, op.right_),
          begins(device, op.begins_),
          partners(device, op.partners_) {}

    DeviceArray<size_t> left;
    DeviceArray<size_t> right;
    DeviceArray<size_t> begins;
    DeviceArray<size_t> partners;
  };

  std::vector<size_t> ReadList(NodeDefinition& node, std::string_view key) const {
    const auto columns = node.attributes().Integers(key, {}, 0, static_cast<int64_t>(width_) - 1);
    return {columns.begin(), columns.end()};
  }

  const size_t width_;
  const std::vector<size_t> left_;
  const std::vector<size_t> right_;

  // The columns that each column is multiplied with, for the backward pass.
  std::vector<size_t> begins_;  // [width + 1], in partners_.
  std::vector<size_t> partners_;
};

}  // namespace

OpType ColumnProductsType() { return {"column_products", 1, 1, OpType::New<ColumnProductsOp>}; }

}  // namespace psctl
