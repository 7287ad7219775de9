// The block `field_pairs` and the model type ffm (Juan et al. 2016). Each vector is cut into parts,
// and a feature meets each other feature with another part.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

// A graph has a column for each number of each pair.
constexpr size_t kMaxPairedFeatures = 256;

// If a vector has fewer parts than there are features, the features take turns at them.
Operand AddFieldPairs(GraphBuilder& graph, const BlockInput& input, size_t rank) {
  const std::vector<size_t> features = input.WithVectors(graph).features;
  if (features.size() < 2 || features.size() > kMaxPairedFeatures) {
    graph.Fail(fmt::format("pairs of fields need 2 to {} features that have vectors, not {}",
                           kMaxPairedFeatures, features.size()));
    return graph.SumColumns(graph.input());
  }
  const size_t dim = graph.features()[features[0]].dim();
  rank = std::min(rank, dim);
  const auto append_part = [&](size_t of, size_t facing, std::vector<size_t>* columns) {
    const size_t first = graph.features()[features[of]].end() - dim + facing % (dim / rank) * rank;
    AppendRange(first, first + rank, columns);
  };
  std::vector<size_t> left;
  std::vector<size_t> right;
  for (size_t i = 0; i < features.size(); ++i) {
    for (size_t j = i + 1; j < features.size(); ++j) {
      append_part(i, j, &left);
      append_part(j, i, &right);
    }
  }
  return AsTerm(
      graph.Apply("column_products", {graph.pooled_input()}, {{"left", left}, {"right", right}}));
}

size_t ReadRank(Section& section, std::string_view key, const BlockContext& context) {
  CheckPairs(section, key, context);
  return section.Integer("rank", kDefaultFieldRank, 1, 64);
}

Expansion ReadFieldPairs(Section& section, BlockContext& context) {
  if (!section.Strings("inputs", {}).empty()) {
    section.Fail("inputs", "this block reads only features");
  }
  return [rank = ReadRank(section, "features", context)](GraphBuilder& graph,
                                                         const BlockInput& input) -> Operands {
    return {AddFieldPairs(graph, input, rank)};
  };
}

Expansion ReadFfm(Section& section, BlockContext& context) {
  if (context.HeadsHaveLayers()) section.Fail("type", "ffm cannot have heads with hidden layers");
  return [rank = ReadRank(section, "type", context)](GraphBuilder& graph, const BlockInput& all) {
    Operands terms = {AddLinearTerm(graph, {"linear", all.features})};
    if (all.WithVectors(graph).features.size() > 1) {
      terms.push_back(AddFieldPairs(graph, all, rank));
    }
    return terms;
  };
}

}  // namespace

Block FieldPairsBlock() {
  return {"field_pairs",
          Block::Kind::kLayer,
          ReadFieldPairs,
          {.pairs_vectors = true, .splits_vectors = true}};
}

Block FfmBlock() {
  return {"ffm",
          Block::Kind::kModelType,
          ReadFfm,
          {.pairs_vectors = true, .adds_scalars = true, .splits_vectors = true}};
}

}  // namespace psctl
