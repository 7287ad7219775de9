#include "engine/blocks/block.h"

#include <algorithm>

#include "engine/base/bytes.h"
#include "engine/base/text.h"

namespace psctl {
namespace {

// A graph has a node for each part, and `dot` a column for each pair of them.
constexpr size_t kMaxParts = 1024;

// The first column of a sparse feature's vector, or of a dense feature's numbers.
size_t PartBegin(const InputFeature& feature) {
  return feature.scalar_column() + (feature.is_sparse ? 1 : 0);
}

// Returns whether the input's parts are few enough, and have one width above 0.
bool CheckParts(GraphBuilder& graph, const BlockInput& input) {
  std::vector<std::pair<std::string, size_t>> parts;
  for (const size_t index : input.features) {
    const InputFeature& feature = graph.features()[index];
    parts.emplace_back("feature " + Quote(feature.name), feature.end() - PartBegin(feature));
  }
  for (const Operand& layer : input.layers) {
    parts.emplace_back("layer " + Quote(layer.name), layer.shape.width());
  }
  if (parts.size() > kMaxParts) {
    graph.Fail(
        fmt::format("this takes at most {} features and layers, not {}", kMaxParts, parts.size()));
    return false;
  }
  for (const auto& [name, width] : parts) {
    if (width == 0) {
      graph.Fail(fmt::format("{} has no vector, because its table has dim = 0", name));
      return false;
    }
    if (width != parts[0].second) {
      graph.Fail(
          fmt::format("the inputs must be equally wide, but {} has {} numbers and {} has {}; the "
                      "block project gives an input another width",
                      parts[0].first, parts[0].second, name, width));
      return false;
    }
  }
  return true;
}

}  // namespace

Operand BlockInput::Joined(GraphBuilder& graph) const {
  std::vector<size_t> columns;
  for (const size_t index : features) {
    AppendRange(graph.features()[index].first, graph.features()[index].end(), &columns);
  }
  Operands operands;
  if (!columns.empty()) operands.push_back(graph.Select(graph.input(), columns));
  AppendAll(layers, &operands);
  return graph.Concat(operands);
}

Operands BlockInput::Parts(GraphBuilder& graph) const {
  if (!CheckParts(graph, *this)) return {graph.input()};
  Operands parts;
  for (const size_t index : features) {
    std::vector<size_t> columns;
    AppendRange(PartBegin(graph.features()[index]), graph.features()[index].end(), &columns);
    parts.push_back(graph.Select(graph.input(), columns));
  }
  AppendAll(layers, &parts);
  return parts;
}

Operand BlockInput::Fields(GraphBuilder& graph) const {
  if (!CheckParts(graph, *this)) return graph.input();
  std::vector<size_t> columns;
  for (const size_t index : features) {
    AppendRange(PartBegin(graph.features()[index]), graph.features()[index].end(), &columns);
  }
  Operands operands;
  if (!features.empty()) operands.push_back(graph.Select(graph.input(), columns, features.size()));
  AppendAll(layers, &operands);
  if (operands.size() == 1) return operands[0];
  return graph.Apply("concat", operands, {{"fields", features.size() + layers.size()}});
}

BlockInput BlockInput::WithVectors(const GraphBuilder& graph) const {
  BlockInput chosen = *this;
  std::erase_if(chosen.features, [&](size_t index) { return graph.features()[index].dim() == 0; });
  return chosen;
}

bool BlockContext::HeadsHaveLayers() const {
  return std::ranges::any_of(heads, [](const Head& head) { return !head.hidden.empty(); });
}

}  // namespace psctl
