#include "engine/graph/ranking_executor.h"

#include <algorithm>

namespace psctl {
namespace {

// Runs an op as an Executor does.
class PlainForward final : public RankingOp {
 public:
  explicit PlainForward(std::shared_ptr<const Computation> op) : op_(std::move(op)) {}

  Status Forward(OpCall& call) override { return op_->Forward(call); }

 private:
  const std::shared_ptr<const Computation> op_;
};

// Copies a shared value for each candidate. The copies serve all the slices of a request.
class Broadcast final : public RankingOp {
 public:
  void Begin(OpCall& /*call*/, const Step& /*shared*/) override { copies_ = 0; }

  Status Forward(OpCall& call) override {
    if (call.examples() <= copies_) return {};
    copies_ = call.examples();
    const size_t size = call.output_size() / copies_;
    float* y = call.NewOutput();
    for (size_t i = 0; i < copies_; ++i) std::copy_n(call.input(0), size, y + i * size);
    return {};
  }

 private:
  size_t copies_ = 0;
};

// How the candidates get the output of one node.
struct NodePlan {
  std::unique_ptr<RankingOp> op;
  std::vector<size_t> inputs;

  // Whether it reads its shared inputs as they are, without a copy for each candidate.
  bool reads_shared = false;
};

// The nodes inside a fusion are left without an op.
std::vector<NodePlan> PlanNodes(const Sharing& sharing) {
  const Graph& graph = sharing.graph();
  std::vector<NodePlan> plans(graph.nodes.size());
  for (size_t first = 0; first < graph.nodes.size();) {
    const Node& node = graph.nodes[first];
    size_t last = first;
    if (sharing.IsShared(first)) {
      plans[last] = {std::make_unique<Broadcast>(), {first}, true};
    } else if (std::optional<RankingForm> form = node.op->ForRanking(sharing, first)) {
      last = form->last;
      plans[last] = {std::move(form->op), std::move(form->inputs), true};
    } else {
      Fusion fusion = {node.op, first};
      if (node.type->fuse_on_host != nullptr) {
        fusion = node.type->fuse_on_host(graph, sharing.readers(), first).value_or(fusion);
      }
      last = fusion.last;
      plans[last] = {std::make_unique<PlainForward>(fusion.op), node.inputs};
    }
    first = last + 1;
  }
  return plans;
}

}  // namespace

void RankingExecutor::Program::Add(std::unique_ptr<RankingOp> op, std::vector<Activations*> inputs,
                                   const Graph& graph, size_t node) {
  const Shape& shape = graph.nodes[node].shape;
  Activations& output = activations[node];
  output.width = shape.width();
  if (shape.items) {
    const auto found = std::ranges::find(layouts, *shape.items, &ItemLayout::axis);
    output.items =
        found != layouts.end() ? &*found : &layouts.emplace_back(context.device, *shape.items);
  }
  instructions.push_back({std::move(op), OpCall(context, std::move(inputs), &output)});
}

RankingExecutor::RankingExecutor(const Graph& graph, const Job& job, size_t phase,
                                 const std::vector<bool>& features)
    : host_(NewHostDevice()),
      sharing_(graph, job, job.phases[phase], features),
      shared_{{job, job.phases[phase], *host_}, std::vector<Activations>(graph.nodes.size())},
      candidates_{shared_.context, shared_.activations} {
  std::vector<NodePlan> plans = PlanNodes(sharing_);
  const auto is_read_once = [this](const NodePlan& plan, size_t input) {
    return plan.reads_shared && sharing_.IsShared(input);
  };

  // Finds the nodes that each program needs. A node such as `pool` may run in both, and on the
  // shared row only its shared columns then mean anything.
  std::vector<bool> once(plans.size());
  std::vector<bool> for_each(plans.size());
  for_each.back() = true;
  for (size_t node = plans.size(); node-- > 0;) {
    for (const size_t input : plans[node].inputs) {
      if (for_each[node]) (is_read_once(plans[node], input) ? once : for_each)[input] = true;
    }
    for (const size_t input : graph.nodes[node].inputs) {
      if (once[node]) once[input] = true;
    }
  }

  for (size_t node = 0; node < plans.size(); ++node) {
    if (once[node]) {
      std::vector<Activations*> inputs;
      for (const size_t input : graph.nodes[node].inputs) {
        inputs.push_back(&shared_.activations[input]);
      }
      shared_.Add(std::make_unique<PlainForward>(graph.nodes[node].op), inputs, graph, node);
    }
    if (for_each[node]) {
      std::vector<Activations*> inputs;
      for (const size_t input : plans[node].inputs) {
        Program& source = is_read_once(plans[node], input) ? shared_ : candidates_;
        inputs.push_back(&source.activations[input]);
      }
      candidates_.Add(std::move(plans[node].op), inputs, graph, node);
    }
  }
}

Status RankingExecutor::Begin(const Step& shared, const DenseValues& values) {
  for (Program* program : {&shared_, &candidates_}) {
    program->context.weights = values.weights.data();
    program->context.norm_stats = values.norm_stats;
  }
  is_first_forward_ = true;
  shared_.context.step = &shared;
  for (ItemLayout& layout : shared_.layouts) layout.Update(shared_.context.job, shared.batch);
  for (auto& [op, call] : shared_.instructions) PSCTL_TRY(op->Forward(call));
  return {};
}

size_t RankingExecutor::SharedLength(const ItemAxis& axis) const {
  return CountItems(shared_.context.job, axis, shared_.context.step->batch, 0);
}

size_t RankingExecutor::CountSharedItems() const {
  size_t items = 0;
  for (const ItemLayout& layout : candidates_.layouts) {
    if (sharing_.IsShared(layout.axis())) items += SharedLength(layout.axis());
  }
  return items;
}

Result<std::span<const float>> RankingExecutor::Forward(const Step& candidates) {
  candidates_.context.step = &candidates;
  for (ItemLayout& layout : candidates_.layouts) {
    if (sharing_.IsShared(layout.axis())) {
      layout.UpdateToEqualLengths(candidates.batch.count, SharedLength(layout.axis()));
    } else {
      layout.Update(candidates_.context.job, candidates.batch);
    }
  }
  for (auto& [op, call] : candidates_.instructions) {
    if (is_first_forward_) op->Begin(call, *shared_.context.step);
    PSCTL_TRY(op->Forward(call));
  }
  is_first_forward_ = false;
  const Activations& outputs = candidates_.activations.back();
  return std::span<const float>(outputs.values, candidates.batch.count * outputs.width);
}

}  // namespace psctl
