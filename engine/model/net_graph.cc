#include "engine/model/net_graph.h"

#include "engine/graph/graph_assembler.h"
#include "engine/ops/registry.h"

namespace psctl {
namespace {

// Runs each layer's block in turn, and hands the nodes that they add to an assembler.
class NetExpander final : private GraphBuilder {
 public:
  NetExpander(const Job& job, size_t phase, Partition rank, bool for_training)
      : phase_(job.phases[phase]),
        for_training_(for_training),
        features_(job.InputFeatures(phase_.counts)),
        assembler_(AllOpTypes(), job, phase, rank),
        logits_(job.heads.size()) {}

  Result<Graph> Expand() {
    pooled_input_ = Apply("pool", {});
    input_ = phase_.data_norm ? Apply("data_norm", {pooled_input_}, {{"name", "data_norm"}})
                              : pooled_input_;
    std::vector<Operands> outputs;
    for (const ModelSpec::Layer& layer : phase_.model.layers) {
      layer_ = &layer;
      BlockInput input = {layer.name, layer.features};
      for (const size_t earlier : layer.inputs) {
        for (Operand operand : outputs[earlier]) {
          operand.name = phase_.model.layers[earlier].name;
          input.layers.push_back(operand);
        }
      }
      outputs.push_back(layer.expand(*this, input));
    }
    layer_ = nullptr;
    Concat(logits_);
    return assembler_.Finish(phase_.model.place);
  }

 private:
  Operand Apply(std::string_view op, const Operands& inputs,
                const std::vector<Attribute>& attributes = {}) override {
    std::vector<size_t> nodes;
    for (const Operand& input : inputs) nodes.push_back(input.node);
    std::vector<Attribute> all = {{"op", op}, {"inputs", nodes}};
    if (layer_ != nullptr && !layer_->name.empty()) all.emplace_back("layer", layer_->name);
    if (head_) all.emplace_back("head", *head_);
    all.insert(all.end(), attributes.begin(), attributes.end());
    Value description;
    for (Attribute& attribute : all) description.items.push_back(std::move(attribute.value));
    return assembler_.Add(std::move(description), place());
  }

  void Fail(std::string_view cause) override { assembler_.FailAt(place(), cause); }
  bool for_training() const override { return for_training_; }
  std::span<const InputFeature> features() const override { return features_; }
  Operand pooled_input() const override { return pooled_input_; }
  Operand input() const override { return input_; }
  void BeginHead(size_t head) override { head_ = head; }

  void EndHead(const Operand& logit) override {
    if (head_) logits_[*head_] = logit;
    head_.reset();
  }

  const std::string& place() const {
    return layer_ != nullptr ? layer_->place : phase_.model.place;
  }

  const Phase& phase_;
  const bool for_training_;
  const std::vector<InputFeature> features_;
  GraphAssembler assembler_;
  Operand pooled_input_;
  Operand input_;
  Operands logits_;
  const ModelSpec::Layer* layer_ = nullptr;
  std::optional<size_t> head_;
};

}  // namespace

Result<Graph> ScoringGraph(const Job& job, size_t phase) {
  return NetExpander(job, phase, {}, false).Expand();
}

Graph TrainingGraph(const Job& job, size_t phase, Partition rank) {
  return std::move(*NetExpander(job, phase, rank, true).Expand());
}

Result<std::vector<NetShape>> NetShapes(const Job& job) {
  // An updater learns its parameters from its first client.
  if (job.is_updater) return std::vector<NetShape>(1);
  std::vector<NetShape> shapes;
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    PSCTL_ASSIGN(Graph graph, ScoringGraph(job, phase));
    shapes.push_back(std::move(graph.shape));
  }
  return shapes;
}

Result<Graph> StoredGraph(std::string_view text, const std::string& name, const Job& job,
                          size_t phase) {
  if (text.empty()) return ScoringGraph(job, phase);
  auto graph = [&]() -> Result<Graph> {
    PSCTL_ASSIGN(const Value document, ParseToml(text, name, ""));
    const Value* nodes = document.Find("nodes");
    if (nodes == nullptr) return Failed("{}: the graph has no nodes", name);
    GraphAssembler assembler(AllOpTypes(), job, phase, {});
    for (const Value& node : nodes->items) assembler.Add(node, node.origin.place);
    return assembler.Finish(name);
  }();
  // The user did not write the graph, so report kFailed and not a usage error.
  if (!graph.ok()) return Failed("{}", graph.status().message());
  return graph;
}

}  // namespace psctl
