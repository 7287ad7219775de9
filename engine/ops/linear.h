#pragma once

#include "engine/graph/op.h"
#include "engine/ops/linear_math.h"

namespace psctl {

// REQUIRES: the node's op is `linear`.
const LinearShape& LinearShapeOf(const Node& node);

// Returns where a product on the host must put the gradient of the call's first input. Adding to
// what other nodes have left there saves a pass over that gradient.
inline InputGradient ClaimGradient(OpCall& call) {
  if (call.HasGradient(0)) return {call.GradientSoFar(0), true};
  float* gradient = call.NewGradient(0);
  call.AddGradient(0, gradient);
  return {gradient};
}

}  // namespace psctl
