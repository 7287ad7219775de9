// The op `linear`: y = x * weights + bias. Without an input, it gives the bias to every row.
#include "engine/ops/linear.h"

#include "engine/ops/column_sums.h"
#include "engine/ops/fused_layers.h"
#include "engine/ops/ranking_linear.h"
#include "engine/ops/split_layer.h"

namespace psctl {
namespace {

enum class LayerRole { kPlain, kHidden, kOutput, kScale, kResidual };

Tensor::Role RoleOfWeights(LayerRole role) {
  if (role == LayerRole::kScale) return Tensor::Role::kScale;
  return role == LayerRole::kResidual ? Tensor::Role::kResidualWeights : Tensor::Role::kWeights;
}

LinearShape DefineLinear(NodeDefinition& node) {
  Section& attributes = node.attributes();
  const size_t inputs = node.inputs().empty() ? 0 : node.inputs()[0].width();
  const size_t outputs = attributes.Has("columns_of")
                             ? node.SetOutputLikeAnotherNode().dim
                             : attributes.Integer("outputs", 1, 1, INT64_MAX);
  node.SetOutput({1, outputs});
  const auto role = attributes.Choice<LayerRole>(
      "role", "plain", {"plain", "hidden", "output", "scale", "residual"});
  // Only a graph for training has this attribute, so it gets no default.
  const auto split = attributes.Has("split") ? attributes.Choice<Tensor::Split>(
                                                   "split", {}, {"none", "rows", "columns"})
                                             : Tensor::Split::kNone;

  LinearShape layer;
  const std::optional<ItemAxis> items = inputs > 0 ? node.inputs()[0].items : std::nullopt;
  if (items && split != Tensor::Split::kNone) node.Fail("a layer over items cannot be split");
  layer.has_fixed_rows = !items || !items->sequence;
  // On the host, a bf16 product needs code that is generated for its sizes.
  layer.precision = layer.has_fixed_rows ? node.job().train.precision : Precision::kFp32;
  layer.weights.columns = outputs;
  if (inputs > 0) {
    layer.weights = node.AddTensor(attributes.String("weights", std::nullopt), RoleOfWeights(role),
                                   inputs, outputs, split);
  }
  if (inputs == 0 || attributes.Has("bias")) {
    const Tensor::Role bias = role == LayerRole::kHidden   ? Tensor::Role::kHiddenBias
                              : role == LayerRole::kOutput ? Tensor::Role::kOutputBias
                                                           : Tensor::Role::kBias;
    layer.bias = node.AddTensor(attributes.String("bias", std::nullopt), bias, 1, outputs,
                                Tensor::Split::kNone);
  }
  return layer;
}

class LinearOp final : public Op {
 public:
  explicit LinearOp(NodeDefinition& node) : layer_(DefineLinear(node)) {}

  Status Forward(OpCall& call) const override {
    const StepContext& context = call.context();
    const float* x = has_input() ? call.input(0) : nullptr;
    float* y = call.NewOutput();
    if (call.on_host() && !is_split()) {
      LinearForward(layer_, context.weights, Activation::kNone, call.rows(), x, y,
                    context.training);
      return {};
    }
    const float* weights = context.weights + layer_.weights.offset;
    if (std::optional<SplitLayer>& split = StateOf(call).split) {
      PSCTL_TRY(split->Forward(context.step->rank_rows, context.precision(), weights, x, y));
    } else {
      MultiplyOnDevice(call, {call.rows(), layer_.outputs(), layer_.inputs(), {x}, {weights}, y});
    }
    if (layer_.bias.size() == 0) return {};
    call.device().Launch(
        {call.rows(), layer_.outputs()},
        kernel::AddBias{y, layer_.outputs(), context.weights + layer_.bias.offset});
    return {};
  }

  Status Backward(OpCall& call) const override {
    const StepContext& context = call.context();
    const float* x = has_input() ? call.input(0) : nullptr;
    const float* dy = call.output_gradient();
    const bool wants_dx = has_input() && call.NeedsGradient(0);
    if (!call.on_host() || is_split()) {
      const auto dx = wants_dx ? std::optional(call.NewGradient(0)) : std::nullopt;
      PSCTL_TRY(BackwardInKernels(call, x, dx));
      if (dx) call.AddGradient(0, *dx);
      return {};
    }
    if (context.weight_gradients != nullptr) {
      LinearWeightGradients(layer_, call.rows(), x, dy, context.weight_gradients);
    }
    if (wants_dx) {
      LinearInputGradient(layer_, context.weights, call.rows(), dy, ClaimGradient(call));
    }
    return {};
  }

  const LinearShape& layer() const { return layer_; }

  // A bias alone has one row here. The term that a head adds to it broadcasts it to all rows.
  std::string ToOnnx(OnnxBuilder& onnx, std::span<const std::string> inputs) const override {
    const std::string weights = OnnxBuilder::NameOf(layer_.weights);
    std::string bias = OnnxBuilder::NameOf(layer_.bias);
    if (!has_input()) return bias;
    if (layer_.bias.size() == 0) return onnx.Apply("MatMul", {inputs[0], weights});
    return onnx.Apply("Gemm", {inputs[0], weights, bias});
  }

  std::optional<RankingForm> ForRanking(const Sharing& sharing, size_t node) const override {
    return LinearForRanking(layer_, sharing, node);
  }

 private:
  struct State {
    State(const StepContext& context, const LinearShape& layer) : bias_sums(context.device) {
      if (layer.weights.split == Tensor::Split::kNone) return;
      split.emplace(context.device, *context.ranks, layer.weights);
    }

    ColumnSums bias_sums;
    std::optional<SplitLayer> split;
  };

  bool has_input() const { return layer_.inputs() > 0; }
  bool is_split() const { return layer_.weights.split != Tensor::Split::kNone; }
  State& StateOf(OpCall& call) const { return call.State<State>(call.context(), layer_); }

  static void MultiplyOnDevice(const OpCall& call, Product product) {
    product.precision = call.context().precision();
    call.device().Multiply(product);
  }

  Status BackwardInKernels(OpCall& call, const float* x, std::optional<float*> dx) const {
    State& state = StateOf(call);
    const size_t rows = call.rows();
    const float* dy = call.output_gradient();
    const float* weights = call.context().weights + layer_.weights.offset;
    float* gradients = call.context().weight_gradients;
    float* dw = gradients != nullptr ? gradients + layer_.weights.offset : nullptr;
    if (gradients != nullptr) {
      state.bias_sums.Sum({dy, rows, layer_.outputs(), nullptr, layer_.bias.size()},
                          gradients + layer_.bias.offset);
    }
    if (state.split) return state.split->Backward(weights, dy, dw, dx);
    if (dw != nullptr) {
      MultiplyOnDevice(call, {layer_.inputs(), layer_.outputs(), rows, {x, true}, {dy}, dw});
    }
    if (dx) {
      MultiplyOnDevice(call, {rows, layer_.inputs(), layer_.outputs(), {dy}, {weights, true}, *dx});
    }
    return {};
  }

  const LinearShape layer_;
};

}  // namespace

const LinearShape& LinearShapeOf(const Node& node) {
  return static_cast<const LinearOp&>(*node.op).layer();
}

OpType LinearType() { return {"linear", 0, 1, OpType::New<LinearOp>, false, FuseLayers}; }

}  // namespace psctl
