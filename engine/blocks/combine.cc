// The blocks that combine their inputs without weights: `concat`, `add`, `multiply` and `dot`.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

bool HasTwoParts(GraphBuilder& graph, const BlockInput& input) {
  if (input.features.size() + input.layers.size() >= 2) return true;
  graph.Fail("this block needs at least two features or layers");
  return false;
}

Operand JoinParts(GraphBuilder& graph, const BlockInput& input) { return input.Joined(graph); }

Operand AddParts(GraphBuilder& graph, const BlockInput& input) {
  return HasTwoParts(graph, input) ? graph.Add(input.Parts(graph)) : graph.input();
}

Operand MultiplyParts(GraphBuilder& graph, const BlockInput& input) {
  return HasTwoParts(graph, input) ? graph.Multiply(input.Parts(graph)) : graph.input();
}

}  // namespace

Operand AddPairwiseDots(GraphBuilder& graph, const BlockInput& input) {
  if (!HasTwoParts(graph, input)) return graph.input();
  const Operand fields = input.Fields(graph);
  const size_t count = fields.shape.fields;
  std::vector<size_t> above_diagonal;
  for (size_t i = 0; i < count; ++i) {
    AppendRange(i * count + i + 1, (i + 1) * count, &above_diagonal);
  }
  return graph.Select(graph.Apply("dot", {fields, fields}), above_diagonal);
}

Block ConcatBlock() { return {"concat", Block::Kind::kLayer, WithoutSettings<JoinParts>}; }
Block AddBlock() { return {"add", Block::Kind::kLayer, WithoutSettings<AddParts>}; }
Block MultiplyBlock() {
  return {
      "multiply", Block::Kind::kLayer, WithoutSettings<MultiplyParts>, {.multiplies_slots = true}};
}
Block DotBlock() {
  return {"dot", Block::Kind::kLayer, WithoutSettings<AddPairwiseDots>, {.multiplies_slots = true}};
}

}  // namespace psctl
