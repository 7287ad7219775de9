#pragma once

#include <string>
#include <vector>

#include "engine/base/file_system.h"

namespace psctl {

struct DataFile {
  std::string path;
  uint64_t bytes = 0;
  bool is_stream = false;  // A pipe, which can be read only once.
};

// Lists the files that paths, directories and patterns (*, ? and [...]) name: in the order given,
// and sorted by name within each. A name that exists is never taken as a pattern. In a directory,
// names that begin with "." or "_" are passed over, as Hadoop's markers do. Whatever names no file
// is kInvalidArgument.
Result<std::vector<DataFile>> ListFiles(FileSystem& files,
                                        const std::vector<std::string>& patterns);

}  // namespace psctl
