// The blocks that other blocks and the model types are made of.
#pragma once

#include "engine/blocks/block.h"

namespace psctl {

// Fully connected layers, each followed by an activation and dropout.
struct MlpSpec {
  std::vector<size_t> hidden;
  float dropout = 0;
  std::vector<std::string> splits = {};  // Empty, or a LinearSpec::split for each layer.
  std::string activation = "relu";
};

// Reads a list of layers' widths.
std::vector<size_t> ReadWidths(Section& section, std::string_view key,
                               const std::vector<int64_t>& fallback);

float ReadDropout(Section& section);

// Reads `hidden`, `dropout` and `split`. In a model type, the dropout also applies to the heads'
// own layers, and so `hidden` may be empty with it.
MlpSpec ReadMlp(Section& section, BlockContext& context, Block::Kind kind);

// The layers are called NAME.0, NAME.1 and so on. Without any, this returns `x`.
Operand AddMlp(GraphBuilder& graph, const std::string& name, Operand x, const MlpSpec& mlp);

// The cross layers of DCN-V2. It reads `cross_layers` and `cross_rank`.
Expansion ReadCross(Section& section, BlockContext& context);

// The first-order term: the features' scalars, plus a weighted sum of their counts and numbers.
Operand AddLinearTerm(GraphBuilder& graph, const BlockInput& input);

// A factorization machine's term: the sum of the dot products of all pairs of ids. CheckPairs
// records a fault of the setting `key` unless those ids' vectors are equally wide.
void CheckPairs(Section& section, std::string_view key, const BlockContext& context);
Operand AddPairTerm(GraphBuilder& graph, const BlockInput& input);

// The dot product of each pair of the input's parts: (0, 1), (0, 2), ..., (1, 2) and so on.
Operand AddPairwiseDots(GraphBuilder& graph, const BlockInput& input);

// Turns its input into the logits of those heads, which are positions in `context.heads`.
Expansion ExpandHeads(const std::vector<size_t>& heads, float dropout, BlockContext& context);

}  // namespace psctl
