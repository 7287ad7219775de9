#pragma once

#include "engine/graph/graph.h"

namespace psctl {

// For each column of a value, whether it is the same for all candidates.
using SharedColumns = std::vector<bool>;

// Says which values of a graph are the same for all the candidates of a ranking request.
class Sharing {
 public:
  // `features` says whether each of Job::InputFeatures is shared, as in SharedPart. `graph` must
  // outlive this.
  Sharing(const Graph& graph, const Job& job, const Phase& phase,
          const std::vector<bool>& features);

  const Graph& graph() const { return graph_; }
  std::span<const size_t> readers() const { return readers_; }  // As from Graph::CountReaders.

  const SharedColumns& ColumnsOf(size_t node) const { return columns_[node]; }

  // Whether all of a node's columns are shared.
  bool IsShared(size_t node) const;

  // Whether the items are those of a shared sequence.
  bool IsShared(const ItemAxis& axis) const { return axis.sequence && sequences_[*axis.sequence]; }

  // Whether all candidates have equally many rows in a node's output. Only then can it have shared
  // columns.
  bool HasEqualRows(size_t node) const;

  // If a node is a `repeat` of a value that is not shared, returns the node of that value.
  std::optional<size_t> RepeatedBy(size_t node) const;

 private:
  const Graph& graph_;
  const std::vector<size_t> readers_;
  std::vector<bool> sequences_;
  std::vector<SharedColumns> columns_;  // For each node.
};

}  // namespace psctl
