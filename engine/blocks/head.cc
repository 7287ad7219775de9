// The block `head`, which ends every net: each head's own layers, and its logit.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

// `units` go through the head's own layers, and `term` is added to their output.
void AddHead(GraphBuilder& graph, size_t index, const BlockContext::Head& head, float dropout,
             std::optional<Operand> units, const std::optional<Operand>& term) {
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
    BlockInput rest = {input.name, input.features};
    Operands terms;
    for (const Operand& layer : input.layers) {
      (layer.is_term ? terms : rest.layers).push_back(layer);
    }
    std::optional<Operand> units;
    if (!rest.features.empty() || !rest.layers.empty()) units = rest.Joined(graph);
    const auto term = terms.empty() ? std::nullopt : std::optional(graph.Add(terms));
    for (const size_t head : heads) AddHead(graph, head, all[head], dropout, units, term);
    return Operands();
  };
}

Block HeadBlock() { return {"head", Block::Kind::kLayer, ReadHeadLayer}; }

}  // namespace psctl
