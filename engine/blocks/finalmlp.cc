// The model type finalmlp (Mao et al. 2023). Two MLPs each read the features through a gate of
// their own, and a bilinear form joins them.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

struct Stream {
  std::string name;
  MlpSpec mlp;
  std::vector<size_t> gate_features;  // Without any, the gate is the same for every row.
};

Operand AddStream(GraphBuilder& graph, const Stream& stream) {
  const Operand x = graph.input();
  std::optional<Operand> context;
  if (!stream.gate_features.empty()) context = BlockInput{"", stream.gate_features}.Joined(graph);
  LinearSpec gate = LinearSpec::Named(stream.name + ".gate", 0);
  gate.columns_of = x;
  const Operand half = graph.Multiply({x, graph.Activate(graph.Linear(context, gate), "sigmoid")});
  // Twice the sigmoid, so that a new gate changes nothing.
  return AddMlp(graph, stream.name, graph.Add({half, half}), stream.mlp);
}

// The columns of one of `count` nearly equal groups.
Operand GroupOf(GraphBuilder& graph, const Operand& x, size_t group, size_t count) {
  std::vector<size_t> columns;
  AppendRange(group * x.shape.width() / count, (group + 1) * x.shape.width() / count, &columns);
  return graph.Select(x, columns);
}

Expansion ReadFinalMlp(Section& section, BlockContext& context) {
  const Stream first = {"hidden", ReadMlp(section, context, Block::Kind::kModelType),
                        context.read_features(section, "gate_features")};
  Stream second = {"second", first.mlp, context.read_features(section, "second_gate_features")};
  second.mlp.hidden = ReadWidths(section, "second_hidden", {32});
  second.mlp.splits.clear();
  const size_t groups = section.Integer("fusion_groups", 1, 1, 1024);

  return [first, second, groups](GraphBuilder& graph, const BlockInput& /*all*/) {
    const Operand a = AddStream(graph, first);
    const Operand b = AddStream(graph, second);
    Operands outputs = {a, b};
    if (groups > std::min(a.shape.width(), b.shape.width())) {
      graph.Fail("fusion_groups is above the width of an MLP's last layer");
      return outputs;
    }
    // A head's output layer then adds up the products, which makes a W b of them.
    for (size_t group = 0; group < groups; ++group) {
      const Operand right = GroupOf(graph, b, group, groups);
      LinearSpec fusion = {fmt::format("fusion.{}.weights", group), ""};
      fusion.columns_of = right;
      outputs.push_back(
          graph.Multiply({graph.Linear(GroupOf(graph, a, group, groups), fusion), right}));
    }
    return outputs;
  };
}

}  // namespace

Block FinalMlpBlock() { return {"finalmlp", Block::Kind::kModelType, ReadFinalMlp}; }

}  // namespace psctl
