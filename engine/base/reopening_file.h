#pragma once

#include "engine/base/file_system.h"

namespace psctl {

// Opens a file for a reader of more files than a process may keep open. The result holds no
// descriptor: it opens the file anew for each `buffer_bytes` that it reads. So a read fails if the
// file has been removed, and the caller needs checksums to notice that it has been replaced.
// `files` must outlive the result.
Result<std::unique_ptr<InputFile>> OpenReopeningFile(FileSystem& files, const std::string& path,
                                                     size_t buffer_bytes);

}  // namespace psctl
