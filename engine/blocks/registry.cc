// The list of all blocks. A line BLOCK(Name) names the function `Block NameBlock()`.
#include "engine/blocks/block.h"

// clang-format off
#define PSCTL_FOR_EACH_BLOCK(BLOCK) \
  BLOCK(Lr)                         \
  BLOCK(Fm)                         \
  BLOCK(Dnn)                        \
  BLOCK(WideDeep)                   \
  BLOCK(DeepFm)                     \
  BLOCK(DcnV2)                      \
  BLOCK(Dlrm)                       \
  BLOCK(Ffm)                        \
  BLOCK(AutoInt)                    \
  BLOCK(FinalMlp)                   \
  BLOCK(Mmoe)                       \
  BLOCK(Ple)                        \
  BLOCK(Din)                        \
  BLOCK(Bst)                        \
  BLOCK(Mlp)                        \
  BLOCK(Project)                    \
  BLOCK(Cross)                      \
  BLOCK(Linear)                     \
  BLOCK(Pairs)                      \
  BLOCK(Dot)                        \
  BLOCK(Concat)                     \
  BLOCK(Add)                        \
  BLOCK(Multiply)                   \
  BLOCK(Activation)                 \
  BLOCK(BatchNorm)                  \
  BLOCK(LayerNorm)                  \
  BLOCK(FieldPairs)                 \
  BLOCK(SelfAttention)              \
  BLOCK(Attention)                  \
  BLOCK(Transformer)                \
  BLOCK(Experts)                    \
  BLOCK(Head)
// clang-format on

namespace psctl {

#define PSCTL_DECLARE_BLOCK(name) Block name##Block();
PSCTL_FOR_EACH_BLOCK(PSCTL_DECLARE_BLOCK)

namespace {

const std::vector<Block>& AllBlocks() {
#define PSCTL_LIST_BLOCK(name) name##Block(),
  static const std::vector<Block> kBlocks = {PSCTL_FOR_EACH_BLOCK(PSCTL_LIST_BLOCK)};
  return kBlocks;
}

}  // namespace

std::vector<std::string> BlockNames(Block::Kind kind) {
  std::vector<std::string> names;
  for (const Block& block : AllBlocks()) {
    if (block.kind == kind) names.push_back(block.name);
  }
  return names;
}

const Block* FindBlock(Block::Kind kind, std::string_view name) {
  for (const Block& block : AllBlocks()) {
    if (block.kind == kind && block.name == name) return &block;
  }
  return nullptr;
}

}  // namespace psctl
