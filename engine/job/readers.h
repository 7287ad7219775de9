// The parts of ReadJob. Each adds to `job`, and reports faults through its section.
#pragma once

#include "engine/job/job.h"
#include "engine/settings/section.h"

namespace psctl {

inline constexpr size_t kMaxColumns = 65'535;
inline constexpr int64_t kMaxCount = INT32_MAX;
inline constexpr double kMaxPenalty = 1e6;

// What suits the job's models.
struct TableDefaults {
  int64_t dim;
  std::optional<double> vector_rate;  // If not the optimizer's own.
  bool damps_scalars = false;
  std::optional<double> initial_range = std::nullopt;  // If not the accessor's own.
};

// In the order that ReadJob calls them. Even after a fault, the job is left with a head and a
// phase.
void ReadDataAndHeads(Section& root, Job* job);
void ReadTrain(Section& section, Job* job);
void ReadOnline(Section& root, Job* job);
void ReadPublish(Section& root, Job* job);
void ReadTables(Section section, TableDefaults defaults, const PluginLoader* plugins, Job* job);
void ReadFeatures(Section& root, Job* job);
void ReadPhases(Section& root, const PluginLoader* plugins, Job* job);
void ReadPhaseChoices(Section& train, Job* job);
void ReadPublishingPhase(Section& root, Job* job);
void ReadMetrics(Section section, Job* job);
void ReadDump(Section section, Job* job);
void ReadCluster(Section section, Job* job);

// In place of all but the tables and the cluster.
void ReadUpdater(Section section, const PluginLoader* plugins, Job* job);

// What they share.

// Checks the name of a table, phase or head, which becomes part of paths and keys.
void CheckName(Section& section, std::string_view key, const std::string& name);

// A list of columns, with its ranges expanded.
std::vector<std::string> ReadColumns(Section& section, std::string_view key);

// Checks that the files have a column, as far as the job tells.
void CheckListed(Section& section, std::string_view key, const std::string& column,
                 const DataSpec& data);

// These return a position in the job's targets or texts, and add one if needed.
size_t AddTarget(Target target, Job* job);
size_t AddText(Section& section, std::string_view key, const std::string& column, Job* job);

// The transform, width and bins that the `columns` of one dense [[features]] share.
DenseFeature ReadDenseShape(Section& section, size_t columns);

// Reads a phase's `model`. REQUIRES: the job has its heads, features and tables.
ModelSpec ReadModel(Section section, const Job& job);

// What all nets together do with the tables' rows, from a job file that has not been checked yet.
Block::Use UseOfRows(const Value& document);

// Reads `{ plugin = NAME, ... }`. Returns null after any fault.
std::shared_ptr<const Optimizer> ReadOptimizer(Section section, std::string_view fallback,
                                               const PluginLoader& plugins, const Job& job);

}  // namespace psctl
