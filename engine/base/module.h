#pragma once

#include <string>

#include "engine/base/status.h"

namespace psctl {

// Loads one of psctl's own modules for good, and returns the address of a function in it. A failure
// has the loader's words.
Result<void*> LoadModule(const std::string& path, const char* entry);

}  // namespace psctl
