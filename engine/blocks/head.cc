// The block `head`, which ends every net: each head's own layers, and its logit.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

struct HeadInput {
  std::optional<Operand> units;  // They go through the head's own layers.
  std::optional<Operand> term;   // It is added to their output.
};

HeadInput JoinForHead(GraphBuilder& graph, const BlockInput& input, size_t head) {
  BlockInput rest = {input.name, input.features};
  Operands terms;
  for (const Operand& layer : input.layers) {
    if (layer.head.value_or(head) == head) (layer.is_term ? terms : rest.layers).push_back(layer);
  }
  HeadInput joined;
  if (!rest.features.empty() || !rest.layers.empty()) joined.units = rest.Joined(graph);
  if (!terms.empty()) joined.term = graph.Add(terms);
  return joined;
}

void AddHead(GraphBuilder& graph, size_t index, const BlockContext::Head& head, float dropout,
             const HeadInput& input) {
  auto [units, term] = input;
  graph.BeginHead(index);
  const std::string prefix = index == 0 ? "" : head.name + ".";
  if (units) {
    units = AddMlp(graph, prefix + "tower", *units, {head.hidden, dropout});
  } else if (!head.hidden.empty()) {
    graph.Fail(fmt::format("head {} has hidden layers, but they would have nothing to read",
                           Quote(head.name)));
  }
  LinearSpec output = LinearSpec::Named(prefix + "output", 1);
  output.role = "output";
  Operands addends = {graph.Linear(units, output)};
  // The terms have one weight for each id, which only the first head can have to itself.
  if (term) {
    addends.push_back(index == 0 ? *term : graph.Linear(term, {prefix + "scale", "", 1, "scale"}));
  }
  graph.EndHead(graph.Add(addends));
}

Expansion ReadHeadLayer(Section& section, BlockContext& context) {
  section.Refuse("hidden", "a head's own layers are set in [[heads]]; or put an mlp before it");
  std::vector<std::string> names;
  for (const BlockContext::Head& head : context.heads) names.push_back(head.name);
  std::vector<size_t> heads;
  const std::vector<std::string> listed = section.Strings("heads", {});
  for (const std::string& name : listed.empty() ? names : listed) {
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size()) {
      section.Fail("heads",
                   fmt::format("no head is named {}; {}", Quote(name), Suggest(name, names)));
    } else if (std::exchange(context.heads[index].has_logit, true)) {
      section.Fail("heads", fmt::format("head {} is given its input twice; in each head block, "
                                        "list the heads that it is for",
                                        Quote(name)));
    } else {
      heads.push_back(index);
    }
  }
  const float dropout = ReadDropout(section);
  const auto has_layers = [&context](size_t head) { return !context.heads[head].hidden.empty(); };
  if (dropout > 0 && std::ranges::none_of(heads, has_layers)) {
    section.Fail("dropout", "these heads have no hidden layers");
  }
  return ExpandHeads(heads, dropout, context);
}

}  // namespace

Expansion ExpandHeads(const std::vector<size_t>& heads, float dropout, BlockContext& context) {
  for (const size_t head : heads) context.heads[head].has_logit = true;
  return [heads, dropout, all = context.heads](GraphBuilder& graph, const BlockInput& input) {
    HeadInput joined = JoinForHead(graph, input, heads[0]);
    for (const size_t head : heads) {
      const auto is_for_one_head = [](const Operand& layer) { return layer.head.has_value(); };
      if (head != heads[0] && std::ranges::any_of(input.layers, is_for_one_head)) {
        joined = JoinForHead(graph, input, head);
      }
      AddHead(graph, head, all[head], dropout, joined);
    }
    return Operands();
  };
}

Block HeadBlock() { return {"head", Block::Kind::kLayer, ReadHeadLayer}; }

}  // namespace psctl
