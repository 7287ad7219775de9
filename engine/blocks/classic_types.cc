// The model types lr, fm, dnn, wide_deep, deepfm and dcn_v2. Each is this net with some parts left
// out:
//
//   features --> cross --> hidden --> heads
//          `---> linear and pairs ------^
//
// Stored runs depend on the names and the order of their tensors.
#include "engine/blocks/common_blocks.h"

namespace psctl {
namespace {

struct ClassicParts {
  bool linear = false;
  bool pairs = false;
  bool cross = false;
  bool hidden = false;
};

Expansion ReadClassicNet(Section& section, BlockContext& context, ClassicParts has) {
  MlpSpec mlp;
  if (has.hidden) {
    mlp = ReadMlp(section, context, Block::Kind::kModelType);
  } else {
    for (const char* key : {"hidden", "dropout", "split", "activation", "norm"}) {
      section.Refuse(key, "lr and fm have no hidden layers");
    }
    if (context.HeadsHaveLayers()) {
      section.Fail("type", "lr and fm cannot have heads with hidden layers");
    }
  }
  Expansion cross;
  if (has.cross) {
    cross = ReadCross(section, context);
  } else {
    for (const char* key : {"cross_layers", "cross_rank"}) {
      section.Refuse(key, "only dcn_v2 has cross layers");
    }
  }
  if (has.pairs) CheckPairs(section, "type", context);

  return [has, mlp, cross](GraphBuilder& graph, const BlockInput& all) {
    Operands outputs;
    if (has.linear) outputs.push_back(AddLinearTerm(graph, {"linear", all.features}));
    if (has.pairs) outputs.push_back(AddPairTerm(graph, all));
    if (has.hidden) {
      const Operand x = has.cross ? cross(graph, {"cross", all.features})[0] : graph.input();
      outputs.push_back(AddMlp(graph, "hidden", x, mlp));
    }
    return outputs;
  };
}

template <ClassicParts kHas>
Block ClassicType(const std::string& name) {
  const auto read = [](Section& section, BlockContext& context) {
    return ReadClassicNet(section, context, kHas);
  };
  return {
      name, Block::Kind::kModelType, read, {kHas.pairs || kHas.hidden, kHas.pairs, kHas.linear}};
}

constexpr ClassicParts kLrParts = {.linear = true};
constexpr ClassicParts kFmParts = {.linear = true, .pairs = true};
constexpr ClassicParts kDnnParts = {.hidden = true};
constexpr ClassicParts kWideDeepParts = {.linear = true, .hidden = true};
constexpr ClassicParts kDeepFmParts = {.linear = true, .pairs = true, .hidden = true};
constexpr ClassicParts kDcnV2Parts = {.cross = true, .hidden = true};

}  // namespace

Block LrBlock() { return ClassicType<kLrParts>("lr"); }
Block FmBlock() { return ClassicType<kFmParts>("fm"); }
Block DnnBlock() { return ClassicType<kDnnParts>("dnn"); }
Block WideDeepBlock() { return ClassicType<kWideDeepParts>("wide_deep"); }
Block DeepFmBlock() { return ClassicType<kDeepFmParts>("deepfm"); }
Block DcnV2Block() { return ClassicType<kDcnV2Parts>("dcn_v2"); }

}  // namespace psctl
