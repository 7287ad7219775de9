#pragma once

#include <string>

#include "engine/base/status.h"

namespace psctl {

// Loads one of psctl's own shared modules, and returns the address of its function `entry`. The
// module is never unloaded. On failure, the message is that of dlerror().
Result<void*> LoadModule(const std::string& path, const char* entry);

}  // namespace psctl
