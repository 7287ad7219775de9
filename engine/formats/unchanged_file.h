#pragma once

#include <memory>
#include <string>

#include "engine/base/file_system.h"

namespace psctl {

// Fails with kIoError, naming the file, unless `now` has the size and modification time of
// `before`.
Status CheckUnchanged(const std::string& path, const FileInfo& before, const FileInfo& now);

// Wraps `file` so that reads fail once it has been modified. Otherwise a file that is truncated or
// rewritten while it is read would seem to end early, or to hold different rows. A file that is
// only renamed, replaced or removed is still read to its end.
Result<std::unique_ptr<InputFile>> FailIfChanged(std::unique_ptr<InputFile> file,
                                                 const std::string& path);

// Like FailIfChanged, for the output of a program that reads `path`. Nothing is checked unless
// `path` is a local file. `files` must outlive the result.
Result<std::unique_ptr<InputFile>> FailIfSourceChanged(std::unique_ptr<InputFile> output,
                                                       FileSystem& files, const std::string& path);

}  // namespace psctl
