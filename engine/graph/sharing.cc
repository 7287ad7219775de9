#include "engine/graph/sharing.h"

#include <algorithm>

#include "engine/graph/op.h"

namespace psctl {
namespace {

bool AreAllShared(const SharedColumns& columns) {
  return std::find(columns.begin(), columns.end(), false) == columns.end();
}

}  // namespace

Sharing::Sharing(const Graph& graph, const Job& job, const Phase& phase,
                 const std::vector<bool>& features)
    : graph_(graph), readers_(graph.CountReaders()) {
  for (const Sequence& sequence : job.sequences) {
    sequences_.push_back(features[sequence.first_slot]);
  }
  SharedColumns net_input;
  const std::vector<InputFeature> places = job.InputFeatures(phase.counts);
  for (size_t i = 0; i < places.size(); ++i) net_input.resize(places[i].end(), features[i]);

  for (const Node& node : graph.nodes) {
    std::vector<SharedColumns> inputs;
    if (node.type->reads_tables) inputs.push_back(net_input);
    for (const size_t input : node.inputs) inputs.push_back(columns_[input]);
    SharedColumns columns = node.op->FindSharedColumns(inputs);
    if (columns.empty()) {
      columns.assign(node.shape.width(), std::ranges::all_of(inputs, AreAllShared));
    }
    columns_.push_back(std::move(columns));
  }
}

bool Sharing::IsShared(size_t node) const { return AreAllShared(columns_[node]); }

bool Sharing::HasEqualRows(size_t node) const {
  const std::optional<ItemAxis>& items = graph_.nodes[node].shape.items;
  return !items || !items->sequence || IsShared(*items);
}

std::optional<size_t> Sharing::RepeatedBy(size_t node) const {
  const Node& repeat = graph_.nodes[node];
  if (repeat.type->name != "repeat" || IsShared(repeat.inputs[0])) return std::nullopt;
  return repeat.inputs[0];
}

}  // namespace psctl
