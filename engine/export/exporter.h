#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/plugin/plugin.h"

namespace psctl {

struct ExportOptions {
  std::string from;  // A run, for its best or newest checkpoint, or a checkpoint.
  std::string to;
  std::optional<std::string> phase = std::nullopt;  // By default the one that the job serves.
  std::vector<std::string> overrides = {};  // Of plugins and their settings, as --set gives them.
};

struct ExportSummary {
  std::string checkpoint;
  std::string phase;
  uint64_t keys = 0;
  uint64_t keys_left_out = 0;  // By the accessors' rules.
  bool scores_differ = false;  // Whether a pull showed anything of those.
  uint64_t bytes = 0;
  std::vector<std::string> warnings;
};

// Writes a model that needs neither the run nor its plugins. `to` must be missing, empty or an
// earlier model, which is replaced atomically, and is left as it was after a failure. Only one
// shard of a table is in memory at a time.
Result<ExportSummary> ExportModel(FileSystem& files, const PluginLoader& plugins,
                                  const ExportOptions& options);

}  // namespace psctl
