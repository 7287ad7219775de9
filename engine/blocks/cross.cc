// The block `cross`, from DCN-V2 (Wang et al. 2021): y = x * (y W + b) + y, starting from y = x.
#include "engine/blocks/common_blocks.h"

namespace psctl {

Expansion ReadCross(Section& section, BlockContext& /*context*/) {
  constexpr int64_t kMaxCrossLayers = 64;
  constexpr int64_t kMaxRank = 1 << 20;
  const size_t layers = section.Integer("cross_layers", 2, 1, kMaxCrossLayers);
  const std::optional<size_t> rank = section.OptionalInteger("cross_rank", 1, kMaxRank);
  return [layers, rank](GraphBuilder& graph, const BlockInput& input) -> Operands {
    const Operand x = input.Joined(graph);
    Operand y = x;
    for (size_t i = 0; i < layers; ++i) {
      const std::string name = fmt::format("{}.{}", input.name, i);
      const Operand narrow = rank ? graph.Linear(y, {name + ".down", "", *rank}) : y;
      LinearSpec up = LinearSpec::Named(name, 0);
      up.columns_of = x;
      y = graph.Add({graph.Multiply({x, graph.Linear(narrow, up)}), y});
    }
    return {y};
  };
}

Block CrossBlock() { return {"cross", Block::Kind::kLayer, ReadCross}; }

}  // namespace psctl
