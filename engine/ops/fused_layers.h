#pragma once

#include "engine/graph/op.h"

namespace psctl {

// The fuse_on_host of `linear`. It finds runs of nodes that are an Mlp or CrossLayers.
std::optional<Fusion> FuseLayers(const Graph& graph, std::span<const size_t> readers, size_t first);

}  // namespace psctl
