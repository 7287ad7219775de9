#pragma once

#include <set>

#include "engine/graph/op.h"

namespace psctl {

// Puts a graph together from the descriptions of its nodes, whether those come from blocks or from
// a stored model. It checks each node through its op, and lays the tensors out one after another.
class GraphAssembler final : private NodeDefinition {
 public:
  // The graph gets that rank's slices of split layers. `types` must outlive the graph, and `job`
  // this.
  GraphAssembler(std::span<const OpType> types, const Job& job, size_t phase, Partition rank)
      : types_(types), job_(job), phase_(job.phases[phase]), rank_(rank) {}

  // Appends a node, and returns its output. A fault is reported as one at `place`. Nodes may still
  // be added after a fault, but their outputs mean nothing.
  Operand Add(Value description, const std::string& place);

  void FailAt(const std::string& place, std::string_view cause);

  // Returns the first fault, if there was any. It refuses a net past NetShape::kMaxWeights, for
  // which nothing has been allocated. `place` is for faults of the graph as a whole.
  Result<Graph> Finish(const std::string& place);

 private:
  const Job& job() const override { return job_; }
  const Phase& phase() const override { return phase_; }
  Section& attributes() override { return *attributes_; }
  std::span<const Shape> inputs() const override { return inputs_; }
  void SetOutput(Shape shape) override { node_.shape = shape; }
  Shape SetOutputLikeAnotherNode() override;
  Tensor AddTensor(const std::string& name, Tensor::Role role, size_t rows, size_t columns,
                   Tensor::Split split) override;
  NormBuffer AddNorm(const std::string& name, size_t width, NormBuffer::Memory memory) override;
  void Fail(std::string_view cause) override { FailAt(place_, cause); }

  void DefineNode();
  void ClaimName(const std::string& name);

  const std::span<const OpType> types_;
  const Job& job_;
  const Phase& phase_;
  const Partition rank_;
  Faults faults_;
  Graph graph_;
  std::set<std::string> names_;
  double total_weights_ = 0;  // Of the whole net. Unlike a size_t, it cannot overflow.

  // The node that is being defined.
  Node node_;
  std::string place_;
  Section* attributes_ = nullptr;
  std::vector<Shape> inputs_;
};

}  // namespace psctl
