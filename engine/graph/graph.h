// A net as a static graph of ops. Training, scoring, ONNX, the text export, the list of tensors and
// warm starts are all derived from it.
#pragma once

#include <memory>

#include "engine/blocks/graph_builder.h"
#include "engine/graph/net_shape.h"

namespace psctl {

class Op;
struct OpType;

// One use of an op. It has one output, which other nodes refer to by the node's position.
struct Node {
  const OpType* type = nullptr;
  std::shared_ptr<const Op> op;
  std::vector<size_t> inputs;  // Earlier nodes.
  Shape shape;

  std::string layer;           // The layer of the job file that it is a part of, if any.
  std::optional<size_t> head;  // The head that it belongs to, if any.
  std::vector<Tensor> tensors;
  std::optional<NormBuffer> norm;

  // If the node has an output column for each column of an earlier node: that node.
  std::optional<size_t> columns_of;

  // The node as it is stored: a table of `op`, `inputs`, `layer`, `head` and the op's attributes.
  Value description;
};

// It is immutable, refers to no job, and may be shared among threads.
struct Graph {
  // The bytes that a worker needs to train this net, with batches of that size. A sequence counts
  // as one item, since its real lengths are unknown and may be far below its limit.
  double WorkerBytes(size_t batch_size) const;

  // For each node, how many inputs of other nodes it is.
  std::vector<size_t> CountReaders() const;

  // As TOML, for checkpoints and models.
  std::string ToText() const;

  // In the order of the forward pass. The last gives outputs[rows][heads].
  std::vector<Node> nodes;
  NetShape shape;
};

}  // namespace psctl
