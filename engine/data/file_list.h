#pragma once

#include <string>
#include <vector>

#include "engine/base/file_system.h"
#include "engine/job/job.h"

namespace psctl {

struct DataFile {
  std::string path;
  uint64_t bytes = 0;      // 0 if unknown.
  bool is_stream = false;  // A pipe, which can be read only once.
};

inline constexpr std::string_view kStandardInput = "-";

// Lists the files that paths, directories and patterns (*, ? and [...]) name: in the order given,
// and sorted by name within each. A name that exists is never taken as a pattern. In a directory,
// names that begin with "." or "_" are passed over, as Hadoop's markers do. An entry that names
// no file is kInvalidArgument, unless data.command may know it.
Result<std::vector<DataFile>> ListFiles(FileSystem& files, const std::vector<std::string>& patterns,
                                        const DataSpec& data = {});

// Appends the files in a directory, of which there may be none, as ListFiles would list them.
Status AddFilesBelow(FileSystem& files, const std::string& directory, std::vector<DataFile>* out);

}  // namespace psctl
