// The ops that go between examples and their items: `repeat` gives an example's row to each of its
// items, and `softmax_pool` makes one row of the items' rows.
#include "engine/base/bytes.h"
#include "engine/base/cpu.h"
#include "engine/graph/op.h"
#include "engine/ops/short_vectors.h"

namespace psctl {
namespace {

// What the kernels compute, with loops along the rows, which vector instructions suit.
PSCTL_VECTORIZED void SumItemsOnHost(size_t examples, kernel::SumItems sum) {
  std::fill_n(sum.y, examples * sum.width, 0.0F);
  for (size_t item = 0; item < sum.items.begins[examples]; ++item) {
    AddScaled(sum.weights != nullptr ? sum.weights[item] : 1, sum.x + item * sum.width, sum.width,
              sum.y + sum.items.examples[item] * sum.width);
  }
}

void SumEachExample(const OpCall& call, const kernel::SumItems& sum) {
  if (call.on_host()) return SumItemsOnHost(call.examples(), sum);
  call.device().Launch({call.examples(), sum.width}, sum);
}

// The first input is repeated. The second only says for which items.
class RepeatOp final : public Op {
 public:
  explicit RepeatOp(NodeDefinition& node) : shape_(node.inputs()[0]), axis_(node.ItemsOfInput(1)) {
    if (shape_.items) node.Fail("the first input must have a row for each example");
    node.SetOutput({shape_.fields, shape_.dim, axis_});
  }

  Status Forward(OpCall& call) const override {
    call.device().Launch({call.rows(), shape_.width()},
                         kernel::RepeatForItems{call.output_items(), call.input(0), shape_.width(),
                                                nullptr, call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    if (!call.NeedsGradient(0)) return {};
    float* dx = call.NewGradient(0);
    SumEachExample(call,
                   {call.output_items(), call.output_gradient(), shape_.width(), nullptr, dx});
    call.AddGradient(0, dx);
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string times =
        onnx.Apply("Concat", {onnx.Integers({1}), onnx.ItemsOf(axis_).length}, "axis", 0);
    return onnx.AsRows(onnx.Apply("Tile", {inputs[0], times}), shape_.width());
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

 private:
  const Shape shape_;
  const ItemAxis axis_;
};

// `softmax_pool` of shared items. All the candidates' sums are then one matrix product.
class SoftmaxPoolOfShared final : public RankingOp {
 public:
  Status Forward(OpCall& call) override {
    const size_t items = call.input_rows(0) / call.examples();
    float* weights = AtLeast(call.input_rows(0), &weights_);
    call.device().Launch({call.examples(), 1},
                         kernel::SoftmaxOfItems{call.input_items(0), call.input(0), weights});
    call.device().Multiply({call.examples(),
                            call.output_width(),
                            items,
                            {weights},
                            {call.input(1)},
                            call.NewOutput()});
    return {};
  }

 private:
  AlignedFloats weights_;
};

// The first input has a score for each item. The output is the sum of the second's rows, weighted
// by the softmax of those scores, or zeros for an example without items.
class SoftmaxPoolOp final : public Op {
 public:
  explicit SoftmaxPoolOp(NodeDefinition& node)
      : axis_(node.ItemsOfInput(0)), width_(node.inputs()[1].width()) {
    if (node.inputs()[0].width() != 1 || node.ItemsOfInput(1) != axis_) {
      node.Fail("the first input must have one score for each row of the second");
    }
    node.SetOutput({1, width_});
  }

  Status Forward(OpCall& call) const override {
    const kernel::Items items = call.input_items(0);
    float* weights = Weights(call).Room(call.input_rows(0));
    call.device().Launch({call.examples(), 1},
                         kernel::SoftmaxOfItems{items, call.input(0), weights});
    SumEachExample(call, {items, call.input(1), width_, weights, call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const kernel::Items items = call.input_items(0);
    const float* weights = Weights(call).data();
    const float* dy = call.output_gradient();
    if (call.NeedsGradient(0)) {
      float* dscores = call.NewGradient(0);
      call.device().Launch(
          {call.input_rows(0), 1},
          kernel::ScoreGradient{items, weights, call.input(1), call.output(), dy, width_, dscores});
      call.AddGradient(0, dscores);
    }
    if (call.NeedsGradient(1)) {
      float* dx = call.NewGradient(1);
      call.device().Launch({call.input_rows(1), width_},
                           kernel::RepeatForItems{items, dy, width_, weights, dx});
      call.AddGradient(1, dx);
    }
    return {};
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string weights =
        onnx.MaskedSoftmax(onnx.ByExample(inputs[0], axis_, {1}), onnx.ItemsOf(axis_).mask, 1);
    const std::string values = onnx.ByExample(inputs[1], axis_, {static_cast<int64_t>(width_)});
    return onnx.Sum(onnx.Mul(weights, values), {1});
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels = inputs[1];
    for (ColumnLabel& label : labels) label = label.With("softmax_pool", {});
    return labels;
  }

  std::optional<RankingForm> ForRanking(const Sharing& sharing, size_t node) const override {
    const std::vector<size_t>& inputs = sharing.graph().nodes[node].inputs;
    if (!sharing.IsShared(inputs[1])) return std::nullopt;
    return RankingForm{std::make_unique<SoftmaxPoolOfShared>(), inputs, node};
  }

 private:
  static DeviceArray<float>& Weights(OpCall& call) {
    return call.State<DeviceArray<float>>(call.device());
  }

  const ItemAxis axis_;
  const size_t width_;
};

}  // namespace

OpType RepeatType() { return {"repeat", 2, 2, OpType::New<RepeatOp>, false, nullptr, true}; }

OpType SoftmaxPoolType() {
  return {"softmax_pool", 2, 2, OpType::New<SoftmaxPoolOp>, false, nullptr, true};
}

}  // namespace psctl
