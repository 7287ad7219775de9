// The blocks `linear` and `pairs`, which give the two terms of a factorization machine.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

Expansion ReadLinearTerm(Section& section, BlockContext& /*context*/) {
  constexpr const char* kHint =
      "this block is the linear term of lr, and reads only features; for a fully connected layer, "
      "use the block project";
  section.Refuse("width", kHint);
  if (!section.Strings("inputs", {}).empty()) section.Fail("inputs", kHint);
  return [](GraphBuilder& graph, const BlockInput& input) -> Operands {
    return {AddLinearTerm(graph, input)};
  };
}

Expansion ReadPairTerm(Section& section, BlockContext& context) {
  if (!section.Strings("inputs", {}).empty()) {
    section.Fail("inputs",
                 "this block reads only features; for pairs of layers, use the block dot");
  }
  CheckPairs(section, "features", context);
  return [](GraphBuilder& graph, const BlockInput& input) -> Operands {
    return {AddPairTerm(graph, input)};
  };
}

}  // namespace

// A scalar is already a learnt weight, so it is summed as it was pulled. Only the counts and the
// dense numbers go through data_norm, and get weights of the net's own.
Operand AddLinearTerm(GraphBuilder& graph, const BlockInput& input) {
  std::vector<size_t> scalars;
  std::vector<size_t> numbers;
  for (const size_t index : input.features) {
    const InputFeature& feature = graph.features()[index];
    if (feature.is_sparse) scalars.push_back(feature.scalar_column());
    AppendRange(feature.first, feature.is_sparse ? feature.scalar_column() : feature.end(),
                &numbers);
  }
  Operands sums;
  if (!scalars.empty()) {
    sums.push_back(graph.Apply("sum", {graph.pooled_input()}, {{"columns", scalars}}));
  }
  if (!numbers.empty()) {
    sums.push_back(graph.Apply("sum", {graph.input()},
                               {{"columns", numbers}, {"weights", input.name + ".weights"}}));
  }
  return AsTerm(graph.Add(sums));
}

void CheckPairs(Section& section, std::string_view key, const BlockContext& context) {
  if (context.dims.size() == 1) return;
  section.Fail(key, context.dims.empty()
                        ? "pairs of ids need a sparse feature whose table has a dim above 0"
                        : "pairs of ids need the same dim in all their tables, or 0");
}

Operand AddPairTerm(GraphBuilder& graph, const BlockInput& input) {
  std::vector<size_t> slots;
  for (const size_t index : input.features) {
    if (graph.features()[index].dim() > 0) slots.push_back(index);
  }
  return AsTerm(graph.Apply("pair_sum", {}, {{"slots", slots}}));
}

Block LinearBlock() {
  return {"linear",
          Block::Kind::kLayer,
          ReadLinearTerm,
          {.reads_vectors = false, .adds_scalars = true}};
}

Block PairsBlock() { return {"pairs", Block::Kind::kLayer, ReadPairTerm, {.pairs_vectors = true}}; }

}  // namespace psctl
