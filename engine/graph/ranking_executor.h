#pragma once

#include <list>

#include "engine/graph/op.h"

namespace psctl {

// Runs a graph forwards on the host, for candidates that share some of their features. A node that
// depends only on those runs once, on the shared row. The others run on the candidates, in their
// RankingForm if they have one. The outputs are those that an Executor gives for the whole rows,
// but for rounding. For one thread at a time.
class RankingExecutor {
 public:
  // `features` is as in SharedPart. `graph` and `job` must outlive this. REQUIRES: the graph is one
  // for scoring.
  RankingExecutor(const Graph& graph, const Job& job, size_t phase,
                  const std::vector<bool>& features);
  RankingExecutor(const RankingExecutor&) = delete;
  RankingExecutor& operator=(const RankingExecutor&) = delete;

  // Starts a request. Both arguments must stay as they are until its last Forward. REQUIRES:
  // `shared` has one row, and its rows have been pulled.
  Status Begin(const Step& shared, const DenseValues& values);

  // How many items of shared sequences each candidate of this request takes memory for.
  size_t CountSharedItems() const;

  // Returns outputs[candidates][heads] for some of the request's candidates, valid until the next
  // call. REQUIRES: there is at least one, and their rows have been pulled.
  Result<std::span<const float>> Forward(const Step& candidates);

 private:
  struct Instruction {
    std::unique_ptr<RankingOp> op;
    OpCall call;
  };

  // What runs on the shared row, or what runs on the candidates.
  struct Program {
    // Appends an instruction that gives the output of `node`.
    void Add(std::unique_ptr<RankingOp> op, std::vector<Activations*> inputs, const Graph& graph,
             size_t node);

    StepContext context;
    std::vector<Activations> activations;  // For each node.
    std::list<ItemLayout> layouts = {};
    std::vector<Instruction> instructions = {};
  };

  size_t SharedLength(const ItemAxis& axis) const;

  const std::unique_ptr<Device> host_;
  const Sharing sharing_;
  Program shared_;
  Program candidates_;
  bool is_first_forward_ = false;
};

}  // namespace psctl
