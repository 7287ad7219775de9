// --map and --no-map, which every command that scores with a model takes.
#pragma once

#include "cli/command.h"
#include "engine/inference/placement.h"

namespace psctl::cli {

struct MapArguments {
  // Returns `others` and then these options, which point into this struct.
  std::vector<Argument> After(std::vector<Argument> others);

  Result<Placement> Read(const Context& context) const;

  bool map = false;
  bool no_map = false;
};

}  // namespace psctl::cli
