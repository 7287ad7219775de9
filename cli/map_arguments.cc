#include "cli/map_arguments.h"

#include <sys/resource.h>

#include "engine/base/cpu.h"

namespace psctl::cli {

std::vector<Argument> MapArguments::After(std::vector<Argument> others) {
  others.push_back(
      {"--map", "", "Map the tables from disk (default: if they are large for the memory)", &map});
  others.push_back({"--no-map", "", "Load the tables into memory, however large", &no_map});
  return others;
}

Result<Placement> MapArguments::Read(const Context& context) const {
  if (map && no_map) return InvalidArgument("give --map or --no-map, not both");
  Placement placement;
  if (map) placement.map = Placement::Map::kAlways;
  if (no_map) placement.map = Placement::Map::kNever;
  // `ulimit -d` limits what a process may load, but not what it may map.
  rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_DATA, &data);
  placement.memory_bytes = std::min<uint64_t>(UsableMemoryBytes(), data.rlim_cur);
  placement.logger = &context.logger;
  return placement;
}

}  // namespace psctl::cli
