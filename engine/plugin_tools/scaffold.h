#pragma once

#include <string>

#include "engine/plugin/plugin.h"

namespace psctl {

struct ProjectOptions {
  enum class Language { kCpp, kC };

  PluginKind kind = PluginKind::kAccessor;
  Language language = Language::kCpp;
  std::string directory;  // Its last component is the plugin's name.
};

// Writes a working plugin project, from the templates of the psctl installed in `prefix`. The
// directory must be new or empty. On failure, the files written so far are removed.
Status WriteProject(FileSystem& files, const std::string& prefix, const ProjectOptions& options);

}  // namespace psctl
