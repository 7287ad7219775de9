// The op `dropout`. Which units it drops depends on the seed, the step, its `stream` and the row's
// position in its pass, and so not on which worker has the row. Scoring drops none.
#include "engine/graph/op.h"

namespace psctl {
namespace {

class DropoutOp final : public Op {
 public:
  explicit DropoutOp(NodeDefinition& node)
      : rate_(static_cast<float>(node.attributes().Number("rate", 0, 0, 0.95))),
        seed_(Hash(node.attributes().String("stream", std::nullopt), node.job().seed)) {
    node.SetOutput(node.inputs()[0]);
  }

  Status Forward(OpCall& call) const override {
    if (!call.context().training) {
      call.SetOutput(call.input(0));
      return {};
    }
    float* y = call.NewOutput();
    call.device().Launch({1, call.output_size()}, kernel::CopyBlock{call.input(0), 0, y, 0});
    DropInPlace(call, y);
    return {};
  }

  Status Backward(OpCall& call) const override {
    DropInPlace(call, call.output_gradient());
    call.AddGradient(0, call.output_gradient());
    return {};
  }

  std::string ToOnnx(OnnxBuilder& /*onnx*/, std::span<const std::string> inputs) const override {
    return inputs[0];
  }

  ColumnLabels LabelColumns(std::span<const ColumnLabels> inputs) const override {
    return inputs[0];
  }

 private:
  void DropInPlace(OpCall& call, float* values) const {
    const Step& step = *call.context().step;
    const size_t width = call.output_width();
    call.device().Launch({call.rows(), (width + 3) / 4},
                         kernel::Drop{values, width, rate_, seed_, step.number, step.first_of_all,
                                      call.output_items()});
  }

  const float rate_;
  const uint64_t seed_;
};

}  // namespace

OpType DropoutType() { return {"dropout", 1, 1, OpType::New<DropoutOp>}; }

}  // namespace psctl
