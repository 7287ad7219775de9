// The blocks `attention` and `transformer`, which sum a sequence up with regard to its target, and
// the model types that are built on them: din (Zhou et al. 2018) and bst (Chen et al. 2019).
#include <set>

#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

struct HistorySpec {
  std::vector<size_t> attention_hidden;
  size_t transformer_layers = 0;
  size_t heads = 0;
  float dropout = 0;
};

// Where the vectors of a sequence's targets lie.
struct Targets {
  std::vector<size_t> input_columns;  // In the net's input.
  std::vector<size_t> item_columns;   // The columns of an item that share their rows.
};

Targets FindTargets(const GraphBuilder& graph, size_t sequence) {
  Targets targets;
  std::set<size_t> seen;
  size_t first = 0;
  for (const InputFeature& list : graph.features()) {
    if (list.sequence != sequence) continue;
    if (list.target && seen.insert(*list.target).second) {
      const InputFeature& target = graph.features()[*list.target];
      AppendRange(target.scalar_column() + 1, target.end(), &targets.input_columns);
      AppendRange(first, first + list.dim(), &targets.item_columns);
    }
    first += list.dim();
  }
  return targets;
}

// A transformer's encoder, with a norm before each branch. The branches start at zero, so that the
// items begin as the vectors that they share with the targets, and stay comparable to those.
Operand AddEncoder(GraphBuilder& graph, const std::string& name, Operand x,
                   const HistorySpec& spec) {
  const size_t width = x.shape.width();
  x = graph.Apply("positions", {x}, {{"weights", name + ".positions"}});
  const auto normalized = [&](const std::string& branch) {
    return AddNorm(graph, branch + ".norm", x, Norm::kLayer);
  };
  const auto add_branch = [&](const std::string& branch, const Operand& units) {
    LinearSpec output = {branch + ".output.weights", "", 0, "residual"};
    output.columns_of = x;
    const Operand change = graph.Linear(units, output);
    const Operand changed = graph.Add({x, graph.Dropout(change, spec.dropout, branch)});
    // A norm's output is far larger than a vector, so only a learnt share of the change gets
    // through.
    x = graph.Apply("leak", {changed, x}, {{"slope", branch + ".slope"}, {"role", "residual"}});
  };
  for (size_t i = 0; i < spec.transformer_layers; ++i) {
    const std::string attention = fmt::format("{}.{}.attention", name, i);
    add_branch(attention,
               AddSelfAttention(graph, attention, normalized(attention), spec.heads, width));
    const std::string mlp = fmt::format("{}.{}.mlp", name, i);
    add_branch(mlp, AddMlp(graph, mlp, normalized(mlp), {{2 * width}}));
  }
  return x;
}

// One score for each item. It has no bias, which the softmax would cancel.
Operand AddScores(GraphBuilder& graph, const std::string& name, Operand x,
                  std::vector<size_t> widths) {
  widths.push_back(1);
  for (size_t i = 0; i < widths.size(); ++i) {
    const bool is_last = i + 1 == widths.size();
    LinearSpec layer = LinearSpec::Named(fmt::format("{}.{}", name, i), widths[i]);
    if (is_last) layer.bias.clear();
    x = graph.Linear(x, layer);
    if (i == 0) x = graph.Apply("positions", {x}, {{"weights", name + ".positions"}});
    if (!is_last) x = graph.Activate(x, "relu");
  }
  return x;
}

// Appends the summary. If there are targets, it also appends the summary's product with them, and
// as a term the sum of that, which an MLP would take long to learn.
void SumUpSequence(GraphBuilder& graph, const std::string& name, size_t sequence,
                   const HistorySpec& spec, Operands* outputs) {
  Operand items = graph.Apply("sequence", {}, {{"sequence", sequence}});
  if (spec.transformer_layers > 0) items = AddEncoder(graph, name + ".encoder", items, spec);
  const auto pool_by = [&](const Operand& evidence) {
    const Operand scores = AddScores(graph, name + ".score", evidence, spec.attention_hidden);
    return outputs->emplace_back(graph.Apply("softmax_pool", {scores, items}));
  };
  const Targets targets = FindTargets(graph, sequence);
  if (targets.item_columns.empty()) {
    pool_by(items);
    return;
  }
  // The items do not go through data_norm, so neither may the vectors that they are compared with.
  const Operand target = graph.Select(graph.pooled_input(), targets.input_columns);
  const Operand repeated = graph.Apply("repeat", {target, items});
  const Operand products = graph.Multiply({graph.Select(items, targets.item_columns), repeated});
  const Operand summary = pool_by(graph.Concat({items, repeated, products}));
  const Operand match = graph.Multiply({graph.Select(summary, targets.item_columns), target});
  outputs->push_back(match);
  outputs->push_back(AsTerm(graph.SumColumns(match)));
}

// Sums up each sequence that has a list among the input's features. Its tensors are named after
// its position in the job, since a column's name may hold any character.
Operands SumUpSequences(GraphBuilder& graph, const BlockInput& input, const HistorySpec& spec) {
  std::set<size_t> sequences;
  for (const size_t index : input.WithVectors(graph).features) {
    if (const auto sequence = graph.features()[index].sequence) sequences.insert(*sequence);
  }
  if (sequences.empty()) {
    graph.Fail("this needs a feature with kind = \"sequence\", in a table with a dim above 0");
    return {graph.input()};
  }
  Operands outputs;
  for (const size_t sequence : sequences) {
    SumUpSequence(graph, fmt::format("{}.{}", input.name, sequence), sequence, spec, &outputs);
  }
  return outputs;
}

HistorySpec ReadHistory(Section& section, bool has_transformer) {
  HistorySpec spec = {ReadWidths(section, "attention_hidden", {32})};
  if (!has_transformer) return spec;
  spec.transformer_layers = section.Integer("transformer_layers", 1, 1, 64);
  spec.heads = ReadAttentionHeads(section);
  spec.dropout = ReadDropout(section);
  return spec;
}

template <bool kHasTransformer>
Expansion ReadHistoryLayer(Section& section, BlockContext& /*context*/) {
  if (!section.Strings("inputs", {}).empty()) {
    section.Fail("inputs", "this block reads only sequences");
  }
  return
      [spec = ReadHistory(section, kHasTransformer)](GraphBuilder& graph, const BlockInput& input) {
        return SumUpSequences(graph, input, spec);
      };
}

template <bool kHasTransformer>
Expansion ReadHistoryModel(Section& section, BlockContext& context) {
  const MlpSpec mlp = ReadMlp(section, context, Block::Kind::kModelType);
  return [mlp, spec = ReadHistory(section, kHasTransformer)](GraphBuilder& graph,
                                                             const BlockInput& all) {
    Operands units = {graph.input()};
    Operands outputs;
    for (const Operand& part : SumUpSequences(graph, {"attention", all.features}, spec)) {
      (part.is_term ? outputs : units).push_back(part);
    }
    outputs.push_back(AddMlp(graph, "hidden", graph.Concat(units), mlp));
    return outputs;
  };
}

constexpr Block::Use kHistoryUse = {.multiplies_slots = true};

}  // namespace

Block AttentionBlock() {
  return {"attention", Block::Kind::kLayer, ReadHistoryLayer<false>, kHistoryUse};
}
Block TransformerBlock() {
  return {"transformer", Block::Kind::kLayer, ReadHistoryLayer<true>, kHistoryUse};
}
Block DinBlock() { return {"din", Block::Kind::kModelType, ReadHistoryModel<false>, kHistoryUse}; }
Block BstBlock() { return {"bst", Block::Kind::kModelType, ReadHistoryModel<true>, kHistoryUse}; }

}  // namespace psctl
