#pragma once

#include <span>

#include "engine/graph/op.h"

namespace psctl {

// Every op that a graph may have. Stored models name them, so an op's meaning never changes.
std::span<const OpType> AllOpTypes();

}  // namespace psctl
