#pragma once

#include <string>
#include <vector>

#include "engine/plugin/plugin.h"

namespace psctl {

// Describes the named plugins and their settings, as text or JSON. If `names` is empty, describes
// all bundled plugins.
Result<std::string> DescribePlugins(const PluginLoader& plugins,
                                    const std::vector<std::string>& names, bool json);

}  // namespace psctl
