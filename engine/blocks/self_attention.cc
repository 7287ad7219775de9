// The block `self_attention` and the model type autoint (Song et al. 2019), in which the features'
// vectors attend to one another.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

Expansion ReadSelfAttention(Section& section, BlockContext& /*context*/) {
  const size_t layers = section.Integer("attention_layers", 2, 1, 64);
  const size_t heads = ReadAttentionHeads(section);
  const size_t width = section.Integer("attention_width", 16, 1, 1 << 16);
  return [=](GraphBuilder& graph, const BlockInput& input) -> Operands {
    const BlockInput vectors = input.WithVectors(graph);
    if (vectors.features.empty() && vectors.layers.empty()) {
      graph.Fail("attention needs a sparse feature whose table has a dim above 0");
      return {graph.input()};
    }
    const Operand fields = vectors.Fields(graph);
    Operand x = graph.Unstack(fields, vectors.features.size() + vectors.layers.size());
    for (size_t i = 0; i < layers; ++i) {
      const std::string name = fmt::format("{}.{}", input.name, i);
      const Operand attended = AddSelfAttention(graph, name, x, heads, width);
      LinearSpec residual = LinearSpec::Named(name + ".residual", attended.shape.width());
      residual.role = "hidden";
      x = graph.Activate(graph.Add({attended, graph.Linear(x, residual)}), "relu");
    }
    return {graph.Apply("stack", {x, fields})};
  };
}

// This is the paper's AutoInt+, whose MLP also gives numbers and counts a way to the heads.
Expansion ReadAutoInt(Section& section, BlockContext& context) {
  const MlpSpec mlp = ReadMlp(section, context, Block::Kind::kModelType);
  return [mlp, attend = ReadSelfAttention(section, context)](GraphBuilder& graph,
                                                             const BlockInput& all) -> Operands {
    return {attend(graph, {"attention", all.features})[0],
            AddMlp(graph, "hidden", graph.input(), mlp)};
  };
}

}  // namespace

size_t ReadAttentionHeads(Section& section) {
  return section.Integer("attention_heads", 2, 1, 256);
}

Operand AddSelfAttention(GraphBuilder& graph, const std::string& name, const Operand& x,
                         size_t heads, size_t width) {
  Operands projections;
  for (const char* part : {"queries", "keys", "values"}) {
    projections.push_back(graph.Linear(
        x, {fmt::format("{}.{}", name, part), "", (width + heads - 1) / heads * heads}));
  }
  return graph.Apply("attention", projections, {{"heads", heads}});
}

Block SelfAttentionBlock() { return {"self_attention", Block::Kind::kLayer, ReadSelfAttention}; }
Block AutoIntBlock() { return {"autoint", Block::Kind::kModelType, ReadAutoInt}; }

}  // namespace psctl
