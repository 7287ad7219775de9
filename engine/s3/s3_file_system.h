#pragma once

#include "engine/s3/s3_module.h"

namespace psctl {

// Returns a file system that takes s3:// URLs, refuses other URLs, and passes all other paths to
// `local`, which must outlive it. It loads the S3 module from the folder `modules` at the first
// URL. A process may make only one.
//
// An object store differs from a disk in these ways:
//
// - A file appears whole at its Sync, and cannot be appended to later, linked or locked.
// - A directory is the common prefix of its files, so making or syncing one changes nothing, and
//   listing a missing one gives no names.
// - Only a file can be renamed. It is copied, so `to` is replaced atomically, but a failure may
//   leave both names.
// - RealPath only removes slashes from the end, and succeeds for a missing path too.
// - Modification times are whole seconds, and an open file reports none.
std::unique_ptr<FileSystem> NewS3FileSystem(FileSystem& local, std::string modules,
                                            S3Client::Options options);

}  // namespace psctl
