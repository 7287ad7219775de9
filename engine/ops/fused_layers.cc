#include "engine/ops/fused_layers.h"

#include "engine/ops/cross_layers.h"
#include "engine/ops/linear.h"
#include "engine/ops/mlp.h"

namespace psctl {
namespace {

class FusedMlp final : public Computation {
 public:
  FusedMlp(std::vector<LinearShape> layers, Mlp::Units units, float dropout)
      : layers_(std::move(layers)), units_(units), dropout_(dropout) {}

  Status Forward(OpCall& call) const override {
    const StepContext& context = call.context();
    const Dropout dropout = {context.training ? dropout_ : 0, context.job.seed,
                             context.step->number, context.step->first_of_all};
    call.SetOutput(MlpOf(call).Forward(context.weights, call.rows(), call.input(0), dropout,
                                       context.training));
    return {};
  }

  Status Backward(OpCall& call) const override {
    MlpOf(call).Backward(call.context().weights, {call.output_gradient(), call.output_size()},
                         call.context().weight_gradients,
                         call.NeedsGradient(0) ? std::optional(ClaimGradient(call)) : std::nullopt);
    return {};
  }

 private:
  Mlp& MlpOf(OpCall& call) const { return call.State<Mlp>(layers_, units_); }

  const std::vector<LinearShape> layers_;
  const Mlp::Units units_;
  const float dropout_;
};

class FusedCross final : public Computation {
 public:
  explicit FusedCross(std::vector<LinearShape> layers) : layers_(std::move(layers)) {}

  Status Forward(OpCall& call) const override {
    const StepContext& context = call.context();
    call.SetOutput(call.State<CrossLayers>(layers_).Forward(context.weights, call.rows(),
                                                            call.input(0), context.training));
    return {};
  }

  Status Backward(OpCall& call) const override {
    call.State<CrossLayers>(layers_).Backward(call.context().weights, call.rows(), call.input(0),
                                              call.output_gradient(),
                                              call.context().weight_gradients);
    if (call.NeedsGradient(0)) call.AddGradient(0, call.output_gradient());
    return {};
  }

 private:
  const std::vector<LinearShape> layers_;
};

// Answers questions about the nodes from some first one on.
struct NodeMatcher {
  // Whether there is such a node, with just those inputs.
  bool Is(size_t node, std::string_view op, const std::vector<size_t>& inputs) const {
    return node < graph.nodes.size() && graph.nodes[node].type->name == op &&
           graph.nodes[node].inputs == inputs;
  }

  // Whether the node is a layer with a bias, that is not split, and reads `input`.
  bool IsLayer(size_t node, size_t input) const {
    if (!Is(node, "linear", {input})) return false;
    const LinearShape& layer = LinearShapeOf(graph.nodes[node]);
    return layer.bias.size() > 0 && layer.weights.split == Tensor::Split::kNone;
  }

  bool IsActivation(size_t node, std::string_view function) const {
    return Is(node, "activation", {node - 1}) && Attribute(node, "function").text == function;
  }

  // If only an activation of that kind reads the layer, returns the activation's last node.
  std::optional<size_t> FindActivation(size_t layer, Mlp::Units units) const {
    if (units == Mlp::Units::kRelu) {
      if (IsActivation(layer + 1, "relu") && readers[layer] == 1) return layer + 1;
    } else if (IsActivation(layer + 1, "sigmoid") &&
               Is(layer + 2, "multiply", {layer, layer + 1}) && readers[layer] == 2 &&
               readers[layer + 1] == 1) {
      return layer + 2;
    }
    return std::nullopt;
  }

  const Value& Attribute(size_t node, std::string_view key) const {
    return *graph.nodes[node].description.Find(key);
  }

  const Graph& graph;
  std::span<const size_t> readers;
};

// Takes as many layers as follow one another with the same activation and dropout.
std::optional<Fusion> FuseMlp(const NodeMatcher& nodes, size_t first, Mlp::Units units) {
  std::vector<LinearShape> layers;
  double dropout = 0;
  size_t last = nodes.graph.nodes[first].inputs[0];
  for (size_t next = first;
       nodes.IsLayer(next, last) && (next == first || nodes.readers[last] == 1); next = last + 1) {
    const std::optional<size_t> activation = nodes.FindActivation(next, units);
    if (!activation) break;
    const LinearShape& layer = LinearShapeOf(nodes.graph.nodes[next]);
    const size_t after = *activation + 1;
    const bool drops = nodes.Is(after, "dropout", {*activation}) &&
                       nodes.readers[*activation] == 1 &&
                       nodes.Attribute(after, "stream").text == layer.weights.name;
    const double rate = drops ? nodes.Attribute(after, "rate").number : 0;
    if (next > first && rate != dropout) break;
    layers.push_back(layer);
    dropout = rate;
    last = drops ? after : *activation;
  }
  if (layers.empty()) return std::nullopt;
  return Fusion{std::make_shared<FusedMlp>(std::move(layers), units, static_cast<float>(dropout)),
                last};
}

// Takes as many cross layers of full rank as follow one another.
std::optional<Fusion> FuseCross(const NodeMatcher& nodes, size_t first) {
  std::vector<LinearShape> layers;
  const size_t x = nodes.graph.nodes[first].inputs[0];
  size_t y = x;
  for (size_t next = first; nodes.IsLayer(next, y) && nodes.Is(next + 1, "multiply", {x, next}) &&
                            nodes.Is(next + 2, "add", {next + 1, y}) && nodes.readers[next] == 1 &&
                            nodes.readers[next + 1] == 1 && (y == x || nodes.readers[y] == 2);
       next += 3) {
    layers.push_back(LinearShapeOf(nodes.graph.nodes[next]));
    y = next + 2;
  }
  if (layers.empty()) return std::nullopt;
  return Fusion{std::make_shared<FusedCross>(std::move(layers)), y};
}

}  // namespace

std::optional<Fusion> FuseLayers(const Graph& graph, std::span<const size_t> readers,
                                 size_t first) {
  if (graph.nodes[first].shape.items || graph.nodes[first].inputs.empty()) return std::nullopt;
  const NodeMatcher nodes = {graph, readers};
  for (const Mlp::Units units : {Mlp::Units::kRelu, Mlp::Units::kSilu}) {
    if (std::optional<Fusion> mlp = FuseMlp(nodes, first, units)) return mlp;
  }
  return FuseCross(nodes, first);
}

}  // namespace psctl
