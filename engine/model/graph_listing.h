// A graph as `psctl check` and `psctl inspect` show it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/graph/graph.h"

namespace psctl {

// A list with an object for each node: `op`, `inputs`, `shape`, `weights` and `name`.
nlohmann::ordered_json ListNodes(const Graph& graph);

// That list as a table of text, whose lines each begin with `indent` spaces.
std::string FormatNodes(const nlohmann::ordered_json& nodes, size_t indent);

}  // namespace psctl
