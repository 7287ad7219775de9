// The blocks `mlp` and `project`: fully connected layers, with and without an activation.
#include <algorithm>

#include "engine/base/text.h"
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

std::vector<std::string> ReadSplits(Section& section, size_t layers, BlockContext& context) {
  const std::vector<std::string> valid = {"none", "rows", "columns"};
  std::vector<std::string> splits = section.Strings("split", {});
  for (const std::string& name : splits) {
    if (std::ranges::count(valid, name) == 0) {
      section.Fail("split", fmt::format("a layer cannot be split by {}; {}", Quote(name),
                                        Suggest(name, valid)));
    }
    context.splits_layers |= name != "none";
  }
  if (!splits.empty() && splits.size() != layers) {
    section.Fail("split", fmt::format("expected one entry for each of the {} hidden layers, not {}",
                                      layers, splits.size()));
  }
  if (context.splits_layers && !context.is_collective) {
    section.Fail("split", "this needs train.mode = \"collective\"");
  }
  return splits;
}

Expansion ReadMlpLayer(Section& section, BlockContext& context) {
  constexpr const char* kProjectHint = "for a layer without an activation, use the block project";
  section.Refuse("width", "an mlp lists the widths of its layers in hidden");
  if (section.OptionalString("activation") == "none") section.Fail("activation", kProjectHint);
  const MlpSpec mlp = ReadMlp(section, context, Block::Kind::kLayer);
  if (mlp.activation == "relu" && std::ranges::count(mlp.hidden, 1) > 0) {
    section.Fail("hidden", fmt::format("a single ReLU unit often never fires, and then nothing is "
                                       "learnt; each head adds its own output layer, and {}",
                                       kProjectHint));
  }
  return [mlp](GraphBuilder& graph, const BlockInput& input) -> Operands {
    return {AddMlp(graph, input.name, input.Joined(graph), mlp)};
  };
}

Expansion ReadProjection(Section& section, BlockContext& /*context*/) {
  section.Refuse("hidden", "project has one layer, with `width` outputs");
  if (!section.Has("width")) section.Fail("width", "this setting is required");
  const size_t width = section.Integer("width", 1, 1, INT64_MAX);
  return [width](GraphBuilder& graph, const BlockInput& input) -> Operands {
    return {graph.Linear(input.Joined(graph), LinearSpec::Named(input.name, width))};
  };
}

}  // namespace

std::vector<size_t> ReadWidths(Section& section, std::string_view key,
                               const std::vector<int64_t>& fallback) {
  constexpr size_t kMaxLayers = 64;
  const std::vector<int64_t> widths = section.Integers(key, fallback, 1, INT64_MAX);
  if (widths.size() > kMaxLayers) {
    section.Fail(key, fmt::format("a net may have at most {} layers", kMaxLayers));
  }
  return {widths.begin(), widths.end()};
}

float ReadDropout(Section& section) {
  return static_cast<float>(section.Number("dropout", 0, 0, 0.95));
}

MlpSpec ReadMlp(Section& section, BlockContext& context, Block::Kind kind,
                const std::vector<int64_t>& default_hidden) {
  MlpSpec mlp = {ReadWidths(section, "hidden", default_hidden), ReadDropout(section)};
  mlp.splits = ReadSplits(section, mlp.hidden.size(), context);
  // These two write no default into the job, because a delta must have the same settings as its
  // base, which an earlier release may have published.
  section.Allow("activation");
  section.Allow("norm");
  if (section.Has("activation")) mlp.activation = ReadActivation(section, std::nullopt);
  if (section.Has("norm")) mlp.norm = section.Choice<Norm>("norm", {}, {"none", "batch", "layer"});
  if (mlp.norm == Norm::kLayer && std::ranges::count(mlp.hidden, 1) > 0) {
    section.Fail("norm", "a layer norm would turn a layer of width 1 into a constant");
  }
  if (!mlp.hidden.empty()) return mlp;
  if (kind == Block::Kind::kLayer) section.Fail("hidden", "give at least one width");
  if (mlp.dropout > 0 && !context.HeadsHaveLayers()) {
    section.Fail("dropout", "the net has no hidden layers");
  }
  return mlp;
}

Operand AddMlp(GraphBuilder& graph, const std::string& name, Operand x, const MlpSpec& mlp) {
  for (size_t i = 0; i < mlp.hidden.size(); ++i) {
    const std::string own = fmt::format("{}.{}", name, i);
    LinearSpec layer = LinearSpec::Named(own, mlp.hidden[i]);
    if (mlp.activation == "relu") layer.role = "hidden";
    if (!mlp.splits.empty()) layer.split = mlp.splits[i];
    // A batch norm would take the bias away again, and has one of its own.
    if (mlp.norm == Norm::kBatch) layer.bias.clear();
    x = AddNorm(graph, own + ".norm", graph.Linear(x, layer), mlp.norm);
    x = AddActivation(graph, own, x, mlp.activation);
    x = graph.Dropout(x, mlp.dropout, layer.weights);
  }
  return x;
}

Block MlpBlock() { return {"mlp", Block::Kind::kLayer, ReadMlpLayer}; }
Block ProjectBlock() { return {"project", Block::Kind::kLayer, ReadProjection}; }

}  // namespace psctl
