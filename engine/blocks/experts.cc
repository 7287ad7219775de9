// The block `experts`, in which each head mixes several MLPs by a gate of its own, and the model
// types that are made of it: mmoe (Ma et al. 2018) and ple (Tang et al. 2020).
#include "engine/base/bytes.h"
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

struct ExpertCounts {
  int64_t shared;
  int64_t own;  // Of each head.
  int64_t levels;
};

struct ExpertsSpec {
  MlpSpec mlp;
  ExpertCounts counts;
  std::vector<std::string> heads;
};

Operands AddExperts(GraphBuilder& graph, const std::string& name, const Operand& x,
                    const MlpSpec& mlp, int64_t count) {
  Operands experts;
  for (int64_t i = 0; i < count; ++i) {
    experts.push_back(AddMlp(graph, fmt::format("{}.{}", name, i), x, mlp));
  }
  return experts;
}

// The experts' outputs, weighted by a softmax of a linear function of x.
Operand AddGate(GraphBuilder& graph, const std::string& name, const Operand& x,
                const Operands& experts) {
  const size_t count = experts.size();
  if (count == 1) return experts[0];
  const Operand scores = graph.Unstack(graph.Linear(x, LinearSpec::Named(name, count)), count);
  return graph.Apply("softmax_pool", {scores, graph.Unstack(graph.Concat(experts), count)});
}

// Returns an output for each head.
Operands AddLevels(GraphBuilder& graph, const BlockInput& input, const ExpertsSpec& spec) {
  Operand shared = input.Joined(graph);
  Operands outputs(spec.heads.size(), shared);
  for (int64_t level = 0; level < spec.counts.levels; ++level) {
    const std::string name = fmt::format("{}.{}", input.name, level);
    const Operands shared_experts =
        AddExperts(graph, name + ".shared", shared, spec.mlp, spec.counts.shared);
    Operands all = shared_experts;
    for (size_t head = 0; head < spec.heads.size(); ++head) {
      Operands experts = AddExperts(graph, fmt::format("{}.own.{}", name, spec.heads[head]),
                                    outputs[head], spec.mlp, spec.counts.own);
      AppendAll(experts, &all);
      AppendAll(shared_experts, &experts);
      outputs[head] =
          AddGate(graph, fmt::format("{}.gate.{}", name, spec.heads[head]), outputs[head], experts);
      outputs[head].head = head;
    }
    if (level + 1 < spec.counts.levels) shared = AddGate(graph, name + ".shared_gate", shared, all);
  }
  return outputs;
}

template <Block::Kind kKind, ExpertCounts kDefaults>
Expansion ReadExperts(Section& section, BlockContext& context) {
  constexpr int64_t kMaxExperts = 64;
  constexpr int64_t kMaxLevels = 8;
  // Levels add depth too, and a deep net's scores of rare clicks follow the noise of its last
  // batches.
  const auto hidden =
      kDefaults.levels > 1 ? std::vector<int64_t>{32} : std::vector<int64_t>{64, 32};
  ExpertsSpec spec = {ReadMlp(section, context, kKind, hidden),
                      {section.Integer("experts", kDefaults.shared, 1, kMaxExperts),
                       section.Integer("own_experts", kDefaults.own, 0, kMaxExperts),
                       section.Integer("levels", kDefaults.levels, 1, kMaxLevels)},
                      {}};
  if (spec.mlp.hidden.empty()) section.Fail("hidden", "an expert needs at least one layer");
  // Without experts of its own, a head's earlier levels would reach nothing but its next gate.
  if (spec.counts.levels > 1 && spec.counts.own == 0) {
    section.Fail("levels", "several levels need own_experts above 0");
  }
  for (const BlockContext::Head& head : context.heads) spec.heads.push_back(head.name);
  return [spec](GraphBuilder& graph, BlockInput input) {
    if (kKind == Block::Kind::kModelType) input.name = "experts";
    return AddLevels(graph, input, spec);
  };
}

constexpr ExpertCounts kMmoeCounts = {.shared = 4, .own = 0, .levels = 1};
constexpr ExpertCounts kPleCounts = {.shared = 2, .own = 1, .levels = 2};

}  // namespace

Block ExpertsBlock() {
  return {"experts", Block::Kind::kLayer, ReadExperts<Block::Kind::kLayer, kMmoeCounts>};
}
Block MmoeBlock() {
  return {"mmoe", Block::Kind::kModelType, ReadExperts<Block::Kind::kModelType, kMmoeCounts>};
}
Block PleBlock() {
  return {"ple", Block::Kind::kModelType, ReadExperts<Block::Kind::kModelType, kPleCounts>};
}

}  // namespace psctl
