#pragma once

#include "engine/base/file_system.h"
#include "engine/job/timetable.h"
#include "engine/plugin/plugin.h"

namespace psctl {

struct RewindOptions {
  std::string run;
  // A pass number or a checkpoint name. By default, the last checkpoint before everything in
  // `skip`.
  std::optional<std::string> to;
  std::vector<std::string> skip;       // Pass numbers, or periods for Period::Parse.
  std::vector<std::string> overrides;  // As in SourceOptions.

  // An attempt that --restart set aside. It is restored, at its newest checkpoint.
  std::optional<uint64_t> attempt = std::nullopt;
};

struct RewindSummary {
  std::string checkpoint;
  std::vector<std::string> set_aside;
  std::vector<Period> skipped;  // Includes the periods of earlier rewinds.
  std::optional<std::string> published;
};

// Makes a stopped run resume from an earlier checkpoint, and publishes that checkpoint as a base if
// the job publishes. Later checkpoints are set aside. If the call is interrupted, the run can still
// be trained or rewound.
Result<RewindSummary> Rewind(FileSystem& files, const PluginLoader& plugins,
                             const RewindOptions& options);

}  // namespace psctl
