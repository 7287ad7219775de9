#pragma once

#include <functional>
#include <memory>

#include "engine/base/file_system.h"

namespace psctl {

// If `file` is a stream, makes a read that waits for it fail with kStopped once `cancelled` returns
// true. A thread then goes on waiting, and closes the stream when that ends. Any other file is
// returned as it is.
Result<std::unique_ptr<InputFile>> MakeCancellable(std::unique_ptr<InputFile> file,
                                                   std::function<bool()> cancelled);

}  // namespace psctl
