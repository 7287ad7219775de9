#include "engine/model/graph_listing.h"

#include <nlohmann/json.hpp>

#include "engine/base/text.h"
#include "engine/graph/op.h"

namespace psctl {
namespace {

// Returns the name of the node's first tensor without ".weights" or ".bias", or else its layer's
// name.
std::string NameOfNode(const Node& node) {
  if (node.tensors.empty()) return node.layer;
  const std::string& name = node.tensors[0].name;
  const bool has_ending = name.ends_with(".weights") || name.ends_with(".bias");
  return has_ending ? name.substr(0, name.rfind('.')) : name;
}

}  // namespace

nlohmann::ordered_json ListNodes(const Graph& graph) {
  auto nodes = nlohmann::ordered_json::array();
  for (const Node& node : graph.nodes) {
    size_t weights = 0;
    for (const Tensor& tensor : node.tensors) weights += tensor.rows * tensor.columns;
    const Value* function = node.description.Find("function");
    std::vector<size_t> shape = {node.shape.dim};
    if (node.shape.fields > 1) shape.insert(shape.begin(), node.shape.fields);
    if (node.shape.items) shape.insert(shape.begin(), node.shape.items->length);
    nodes.push_back({{"op", function != nullptr ? function->text : node.type->name},
                     {"inputs", node.inputs},
                     {"shape", shape},
                     {"weights", weights},
                     {"name", NameOfNode(node)}});
  }
  return nodes;
}

std::string FormatNodes(const nlohmann::ordered_json& nodes, size_t indent) {
  const auto joined = [](const nlohmann::ordered_json& numbers, std::string_view separator) {
    std::vector<std::string> texts;
    for (const auto& number : numbers) texts.push_back(number.dump());
    return Join(texts, separator);
  };
  size_t op_width = 12;
  for (const auto& node : nodes) {
    op_width = std::max(op_width, node["op"].get<std::string>().size());
  }
  std::string text;
  const auto add_line = [&](const auto& position, const auto& op, const auto&... cells) {
    text += std::string(indent, ' ');
    text += fmt::format("{:>4}  {:{}} {:10} {:>9} {:>10}  {}", position, op, op_width, cells...);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  };
  add_line("node", "op", "inputs", "shape", "weights", "name");
  size_t position = 0;
  for (const auto& node : nodes) {
    add_line(position++, node["op"].get<std::string>(), joined(node["inputs"], " "),
             joined(node["shape"], " x "), node["weights"] > 0 ? node["weights"].dump() : "",
             Printable(node["name"].get<std::string>()));
  }
  return text;
}

}  // namespace psctl
