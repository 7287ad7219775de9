// The ops `add` and `multiply`, which work element by element on inputs of one width.
#include "engine/base/cpu.h"
#include "engine/graph/op.h"

namespace psctl {
namespace {

class ElementwiseOp : public Op {
 public:
  ElementwiseOp(NodeDefinition& node, const char* onnx_name) : onnx_name_(onnx_name) {
    const Shape first = node.inputs()[0];
    for (const Shape& other : node.inputs()) {
      if (other.width() == first.width()) continue;
      node.Fail(fmt::format("the inputs must be equally wide, but have {} and {} numbers",
                            first.ToString(), other.ToString()));
    }
    node.SetOutput(first);
  }

  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    std::string result = inputs[0];
    for (const std::string& other : inputs.subspan(1)) {
      result = onnx.Apply(onnx_name_, {result, other});
    }
    return result;
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    ColumnLabels labels = inputs[0];
    for (const ColumnLabels& other : inputs.subspan(1)) {
      for (size_t i = 0; i < labels.size(); ++i) labels[i] = labels[i].With(onnx_name_, other[i]);
    }
    return labels;
  }

 private:
  const char* const onnx_name_;
};

class AddOp final : public ElementwiseOp {
 public:
  explicit AddOp(NodeDefinition& node) : ElementwiseOp(node, "Add") {}

  Status Forward(OpCall& call) const override {
    float* y = call.NewOutput();
    for (size_t i = 1; i < call.input_count(); ++i) {
      call.device().Launch({1, call.output_size()},
                           kernel::Add{i == 1 ? call.input(0) : y, call.input(i), y});
    }
    return {};
  }

  // Every input gets the output's gradient: the last one that needs it, without a copy.
  Status Backward(OpCall& call) const override {
    size_t last = call.input_count() - 1;
    while (!call.NeedsGradient(last)) --last;
    for (size_t i = 0; i < last; ++i) {
      if (!call.NeedsGradient(i)) continue;
      float* copy = call.NewGradient(i);
      call.device().Launch({1, call.output_size()},
                           kernel::CopyBlock{call.output_gradient(), 0, copy, 0});
      call.AddGradient(i, copy);
    }
    call.AddGradient(last, call.output_gradient());
    return {};
  }
};

PSCTL_VECTORIZED void MultiplyEachRow(const float* __restrict x, const float* __restrict factors,
                                      size_t rows, size_t width, float* __restrict y) {
  for (; rows > 0; --rows, x += width, y += width) {
    for (size_t i = 0; i < width; ++i) y[i] = x[i] * factors[i];
  }
}

// Multiplies shared items by each candidate's row, without copying either to the other's rows.
class MultiplySharedItems final : public RankingOp {
 public:
  Status Forward(OpCall& call) override {
    const size_t width = call.output_width();
    const size_t items = call.rows() / call.examples();
    float* y = call.NewOutput();
    for (size_t i = 0; i < call.examples(); ++i) {
      MultiplyEachRow(call.input(0), call.input(1) + i * width, items, width,
                      y + i * items * width);
    }
    return {};
  }
};

class MultiplyOp final : public ElementwiseOp {
 public:
  explicit MultiplyOp(NodeDefinition& node) : ElementwiseOp(node, "Mul") {}

  Status Forward(OpCall& call) const override {
    call.device().Launch({1, call.output_size()},
                         kernel::Multiply{call.input(0), call.input(1), call.NewOutput()});
    return {};
  }

  Status Backward(OpCall& call) const override {
    for (const size_t i : {0, 1}) {
      if (!call.NeedsGradient(i)) continue;
      float* dx = call.NewGradient(i);
      call.device().Launch({1, call.output_size()},
                           kernel::Multiply{call.output_gradient(), call.input(1 - i), dx});
      call.AddGradient(i, dx);
    }
    return {};
  }

  std::optional<RankingForm> ForRanking(const Sharing& sharing, size_t node) const override {
    const std::vector<size_t>& inputs = sharing.graph().nodes[node].inputs;
    const std::optional<size_t> repeated = sharing.RepeatedBy(inputs[1]);
    if (!sharing.IsShared(inputs[0]) || !repeated) return std::nullopt;
    return RankingForm{std::make_unique<MultiplySharedItems>(), {inputs[0], *repeated}, node};
  }
};

}  // namespace

OpType AddType() { return {"add", 2, OpType::kAnyNumber, OpType::New<AddOp>}; }
OpType MultiplyType() { return {"multiply", 2, 2, OpType::New<MultiplyOp>}; }

}  // namespace psctl
