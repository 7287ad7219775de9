// The settings that a plugin declares, read and checked like a job's own.
#pragma once

#include "engine/plugin/plugin.h"
#include "engine/settings/section.h"

namespace psctl {

// Reads setting `i` of a plugin, and returns whether it differs from its default.
bool ReadSetting(Section& section, size_t i, PluginChoice* choice);

// Returns a plugin's default settings, overridden by KEY=VALUE assignments in the syntax of --set.
Result<PluginChoice> ChooseSettings(std::shared_ptr<const Plugin> plugin,
                                    const std::vector<std::string>& assignments);

}  // namespace psctl
