// The parts of ReadJob. Each adds to `job`, and reports faults through its section.
#pragma once

#include "engine/job/job.h"
#include "engine/settings/section.h"

namespace psctl {

inline constexpr size_t kMaxColumns = 65'535;
inline constexpr int64_t kMaxCount = INT32_MAX;
inline constexpr double kMaxPenalty = 1e6;

// Defaults for the tables' settings, chosen to suit the job's models.
struct TableDefaults {
  int64_t dim;
  std::optional<double> vector_rate;  // Overrides the vector optimizer's default learning rate.
  bool damps_scalars = false;
  std::optional<double> initial_range = std::nullopt;  // Overrides the accessor's default.
};

// The readers of a job's sections, in the order that ReadJob calls them. Even after a fault, the
// job is left with at least one head and one phase.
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

// Reads [updater]. For such a job, it replaces all readers above but ReadTables and ReadCluster.
void ReadUpdater(Section section, const PluginLoader* plugins, Job* job);

// Helpers that the readers share.

// Checks the name of a table, phase or head, which becomes part of paths and keys.
void CheckName(Section& section, std::string_view key, const std::string& name);

// Records a fault if `path` is a URL that psctl cannot use.
void CheckUrl(Section& section, std::string_view key, std::string_view path);

// A list of columns, with its ranges expanded.
std::vector<std::string> ReadColumns(Section& section, std::string_view key);

// Records a fault if `column` is empty, or if data.columns is set and does not list it.
void CheckListed(Section& section, std::string_view key, const std::string& column,
                 const DataSpec& data);

// AddTarget and AddText return an index into Job::targets and Job::texts respectively, and append
// an entry if none matches.
size_t AddTarget(Target target, Job* job);
size_t AddText(Section& section, std::string_view key, const std::string& column, Job* job);

// Reads the transform, width and bins of a dense [[features]] entry that has `columns` columns.
DenseFeature ReadDenseShape(Section& section, size_t columns);

// Reads a phase's `model`. REQUIRES: the job has its heads, features and tables.
ModelSpec ReadModel(Section section, const Job& job);

// Returns how the nets of all phases use the tables' rows. `document` need not have been validated.
Block::Use UseOfRows(const Value& document);

// Reads `{ plugin = NAME, ... }`. Returns null after any fault.
std::shared_ptr<const Optimizer> ReadOptimizer(Section section, std::string_view fallback,
                                               const PluginLoader& plugins, const Job& job);

}  // namespace psctl
