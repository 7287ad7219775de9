// The model type dlrm (Naumov et al. 2019). A bottom MLP turns the numbers into one more vector,
// and a top MLP reads that vector beside the dot products of all pairs of vectors.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

Expansion ReadDlrm(Section& section, BlockContext& context) {
  MlpSpec bottom = {ReadWidths(section, "bottom", {64})};
  // With the usual two layers on top, scores of rare clicks follow the noise of the last batches.
  const MlpSpec top = ReadMlp(section, context, Block::Kind::kModelType, {32});
  CheckPairs(section, "type", context);
  bottom.hidden.push_back(context.dims.empty() ? 1 : context.dims[0]);
  bottom.dropout = top.dropout;

  return [bottom, top](GraphBuilder& graph, const BlockInput& all) -> Operands {
    // A feature without a vector, such as one whose table has dim = 0, counts among the numbers.
    BlockInput vectors;
    std::vector<size_t> numbers;
    for (const size_t index : all.features) {
      const InputFeature& feature = graph.features()[index];
      if (feature.dim() > 0) vectors.features.push_back(index);
      AppendRange(feature.first, feature.dim() > 0 ? feature.scalar_column() : feature.end(),
                  &numbers);
    }
    if (!numbers.empty()) {
      vectors.layers = {AddMlp(graph, "bottom", graph.Select(graph.input(), numbers), bottom)};
    }
    Operands top_inputs = vectors.layers;
    // A lone vector has no pairs, so the top MLP reads it as it is.
    const bool has_pairs = vectors.features.size() + vectors.layers.size() > 1;
    top_inputs.push_back(has_pairs ? AddPairwiseDots(graph, vectors) : vectors.Fields(graph));
    return {AddMlp(graph, "hidden", graph.Concat(top_inputs), top)};
  };
}

}  // namespace

Block DlrmBlock() {
  return {"dlrm", Block::Kind::kModelType, ReadDlrm, {.multiplies_slots = true}};
}

}  // namespace psctl
