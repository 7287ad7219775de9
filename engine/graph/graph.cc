#include "engine/graph/graph.h"

namespace psctl {

double Graph::WorkerBytes(size_t batch_size) const {
  double row_floats = 0;
  for (const Node& node : nodes) {
    const std::optional<ItemAxis>& items = node.shape.items;
    const size_t rows = items && !items->sequence ? items->length : 1;
    row_floats += static_cast<double>(rows) * static_cast<double>(node.shape.width());
  }
  // Outputs and weights each have gradients. Weights also wait in a buffer in each direction.
  return sizeof(float) * (2 * row_floats * static_cast<double>(batch_size) +
                          4 * static_cast<double>(shape.weight_count));
}

std::vector<size_t> Graph::CountReaders() const {
  std::vector<size_t> readers(nodes.size());
  for (const Node& node : nodes) {
    for (const size_t input : node.inputs) ++readers[input];
  }
  return readers;
}

std::string Graph::ToText() const {
  Value document;
  Value& list = document.Set("nodes", Value::Array({}));
  for (const Node& node : nodes) list.items.push_back(node.description);
  return FormatDocument(document);
}

}  // namespace psctl
