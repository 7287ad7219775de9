// Tests a plugin against the rules of psctl/plugin.h. man/psctl-plugin-guide.7.md lists the checks.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/plugin/plugin.h"

namespace psctl {

struct ConformanceOptions {
  std::string plugin;                 // A path or a bundled name.
  std::vector<std::string> settings;  // KEY=VALUE
  std::optional<size_t> dim;          // If unset, several dims are tried.
  double seconds = 60;                // The timeout of each check.
};

// Runs each check in a child process, passes its result to `report`, and stops at the first
// failure. This process never loads the plugin. Fails with kFailed if the plugin is at fault, and
// with kInvalidArgument if the options are. REQUIRES: this process has one thread.
Status CheckConformance(const PluginLoader& plugins, const ConformanceOptions& options,
                        const std::function<Status(std::string_view line)>& report);

}  // namespace psctl
