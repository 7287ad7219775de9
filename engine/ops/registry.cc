// The list of all ops. A line OP(Name) names the function `OpType NameType()`.
#include "engine/ops/registry.h"

// clang-format off
#define PSCTL_FOR_EACH_OP(OP) \
  OP(Pool)                    \
  OP(DataNorm)                \
  OP(PairSum)                 \
  OP(Linear)                  \
  OP(Activation)              \
  OP(Dropout)                 \
  OP(Add)                     \
  OP(Multiply)                \
  OP(Concat)                  \
  OP(Select)                  \
  OP(Sum)                     \
  OP(Dot)                     \
  OP(ColumnProducts)          \
  OP(BatchNorm)               \
  OP(LayerNorm)               \
  OP(Affine)                  \
  OP(Leak)                    \
  OP(Sequence)                \
  OP(Positions)               \
  OP(Repeat)                  \
  OP(SoftmaxPool)             \
  OP(Attention)               \
  OP(Unstack)                 \
  OP(Stack)
// clang-format on

namespace psctl {

#define PSCTL_DECLARE_OP(name) OpType name##Type();
PSCTL_FOR_EACH_OP(PSCTL_DECLARE_OP)

std::span<const OpType> AllOpTypes() {
#define PSCTL_LIST_OP(name) name##Type(),
  static const std::vector<OpType> kTypes = {PSCTL_FOR_EACH_OP(PSCTL_LIST_OP)};
  return kTypes;
}

}  // namespace psctl
