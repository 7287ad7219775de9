#pragma once

#include "engine/html_report/analysis_options.h"
#include "engine/html_report/settings_table.h"
#include "engine/plugin/plugin.h"

namespace psctl {

// NOLINTNEXTLINE(bugprone-exception-escape): it mistakes the JSON's noexcept move.
struct RunSummary {
  PageData data;
  FlatSettings settings;  // Empty if they cannot be read.
};

// Gathers all that the page shows of one run. `eval` are the files of options.eval. A part that
// cannot be read is logged, and noted in the data. Fails only with kStopped.
Result<RunSummary> SummarizeRun(const ReaderEnv& env, const PluginLoader& plugins,
                                const std::string& run, const std::vector<DataFile>& eval,
                                const AnalysisOptions& options);

}  // namespace psctl
