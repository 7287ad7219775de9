#pragma once

#include "engine/base/file_system.h"

namespace psctl {

// Implements FileSystem::OpenCommand for the POSIX file system.
Result<std::unique_ptr<InputFile>> SpawnReader(const std::vector<std::string>& arguments,
                                               const std::string& directory,
                                               std::function<bool()> cancelled);

}  // namespace psctl
