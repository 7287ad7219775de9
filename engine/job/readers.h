// The parts of ReadJob, in the order that it calls them. Each adds to `job`, and reports faults
// through its section.
#pragma once

#include "engine/job/job.h"
#include "engine/job/section.h"

namespace psctl {

void ReadData(Section section, Job* job);
void ReadTables(Section section, const PluginLoader* plugins, Job* job);
void ReadFeatures(Section& root, Job* job);

// Leaves at least one phase in the job, even after a fault.
void ReadPhases(Section& root, const PluginLoader* plugins, Job* job);

// Checks the name of a table, phase or head, which becomes part of paths and keys.
void CheckName(Section& section, std::string_view key, const std::string& name);

// Reads `{ plugin = NAME, ... }`. Returns null after any fault.
std::shared_ptr<const Optimizer> ReadOptimizer(Section section, std::string_view fallback,
                                               const PluginLoader& plugins, const Job& job);

}  // namespace psctl
