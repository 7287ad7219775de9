#pragma once

#include <optional>
#include <string>

#include "engine/base/file_system.h"

namespace psctl {

struct InspectOptions {
  std::string path;                // A run, a checkpoint, or what Chain::Open takes.
  std::optional<std::string> key;  // FEATURE=VALUE, to show one row.
  bool json = false;
  bool quick = false;  // Skip reading every file to check it.
};

// Describes what is stored at a path, as text or JSON. It needs no plugin, and changes nothing.
Result<std::string> Inspect(FileSystem& files, const InspectOptions& options);

}  // namespace psctl
