// The blocks `activation`, `batch_norm` and `layer_norm`, which keep the width of their input.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

Expansion ReadActivationLayer(Section& section, BlockContext& /*context*/) {
  return [activation = ReadActivation(section, std::nullopt)](GraphBuilder& graph,
                                                              const BlockInput& input) -> Operands {
    return {AddActivation(graph, input.name, input.Joined(graph), activation)};
  };
}

template <Norm kNorm>
Operand NormalizeInput(GraphBuilder& graph, const BlockInput& input) {
  const Operand x = input.Joined(graph);
  if (kNorm == Norm::kLayer && x.shape.width() == 1) {
    graph.Fail("a layer norm would turn an input of width 1 into a constant");
  }
  return AddNorm(graph, input.name, x, kNorm);
}

}  // namespace

std::string ReadActivation(Section& section, std::optional<std::string_view> fallback) {
  const std::vector<std::string> names = {"relu", "sigmoid", "tanh", "silu", "prelu", "dice"};
  return names[section.Choice<size_t>("activation", fallback, names)];
}

// PReLU is from He et al. 2015, and Dice from Zhou et al. 2018.
Operand AddActivation(GraphBuilder& graph, const std::string& name, const Operand& x,
                      std::string_view activation) {
  const auto gated_by = [&](const Operand& gate) {
    return graph.Multiply({x, graph.Activate(gate, "sigmoid")});
  };
  const auto leaky = [&](const Operand& gated) {
    return graph.Apply("leak", {x, gated}, {{"slope", name + ".slope"}});
  };
  if (activation == "silu") return gated_by(x);
  if (activation == "prelu") return leaky(graph.Activate(x, "relu"));
  if (activation == "dice") {
    return leaky(gated_by(graph.Apply("batch_norm", {x}, {{"name", name + ".dice"}})));
  }
  return graph.Activate(x, activation);
}

Operand AddNorm(GraphBuilder& graph, const std::string& name, const Operand& x, Norm norm) {
  if (norm == Norm::kNone) return x;
  const Operand normalized = norm == Norm::kBatch ? graph.Apply("batch_norm", {x}, {{"name", name}})
                                                  : graph.Apply("layer_norm", {x});
  return graph.Apply("affine", {normalized}, {{"gain", name + ".gain"}, {"bias", name + ".bias"}});
}

Block ActivationBlock() { return {"activation", Block::Kind::kLayer, ReadActivationLayer}; }

Block BatchNormBlock() {
  return {"batch_norm", Block::Kind::kLayer, WithoutSettings<NormalizeInput<Norm::kBatch>>};
}

Block LayerNormBlock() {
  return {"layer_norm", Block::Kind::kLayer, WithoutSettings<NormalizeInput<Norm::kLayer>>};
}

}  // namespace psctl
