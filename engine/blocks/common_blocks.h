// The blocks that other blocks and the model types are made of.
#pragma once

#include "engine/blocks/block.h"

namespace psctl {

enum class Norm { kNone, kBatch, kLayer };

// Fully connected layers, each followed by a norm, an activation and dropout.
struct MlpSpec {
  std::vector<size_t> hidden;
  float dropout = 0;
  std::vector<std::string> splits = {};  // Empty, or a LinearSpec::split for each layer.
  std::string activation = "relu";
  Norm norm = Norm::kNone;
};

// Makes the Expansion of a block that has no settings and one output.
template <Operand (*kAdd)(GraphBuilder& graph, const BlockInput& input)>
Expansion WithoutSettings(Section& /*section*/, BlockContext& /*context*/) {
  return [](GraphBuilder& graph, const BlockInput& input) -> Operands {
    // Where a block adds no node, its result is its input, which may be a term or for one head.
    const Operand result = kAdd(graph, input);
    return {{result.node, result.shape}};
  };
}

inline Operand AsTerm(Operand value) {
  value.is_term = true;
  return value;
}

// Reads `activation`, which names one of those that AddActivation knows.
std::string ReadActivation(Section& section, std::optional<std::string_view> fallback);

// The tensors of these two, if they have any, have names that begin with `name`.
Operand AddActivation(GraphBuilder& graph, const std::string& name, const Operand& x,
                      std::string_view activation);
Operand AddNorm(GraphBuilder& graph, const std::string& name, const Operand& x, Norm norm);

// Reads a list of layers' widths.
std::vector<size_t> ReadWidths(Section& section, std::string_view key,
                               const std::vector<int64_t>& fallback);

float ReadDropout(Section& section);

// Reads `hidden`, `dropout`, `split`, `activation` and `norm`. In a model type, the dropout also
// applies to the heads' own layers, and so `hidden` may be empty with it.
MlpSpec ReadMlp(Section& section, BlockContext& context, Block::Kind kind,
                const std::vector<int64_t>& default_hidden = {64, 32});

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

// The number of `attention_heads`.
size_t ReadAttentionHeads(Section& section);

// Lets each of x's items attend to all items of its example. The output has `width` columns,
// rounded up to a multiple of `heads`.
Operand AddSelfAttention(GraphBuilder& graph, const std::string& name, const Operand& x,
                         size_t heads, size_t width);

// Turns its input into the logits of those heads, which are positions in `context.heads`.
Expansion ExpandHeads(const std::vector<size_t>& heads, float dropout, BlockContext& context);

}  // namespace psctl
