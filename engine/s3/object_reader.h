#pragma once

#include "engine/s3/s3_module.h"

namespace psctl {

// Reads an object as a file. A request costs as much as reading a megabyte, so it reads ahead,
// further the longer that reads have followed one another. ReadAt does so in many places at once,
// for the columns of a Parquet file. Map downloads the object into an unlinked file in TMPDIR.
std::unique_ptr<InputFile> NewObjectReader(std::unique_ptr<S3Object> object);

}  // namespace psctl
