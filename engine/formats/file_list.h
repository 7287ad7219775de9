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

  // The modification time as in FileInfo, or 0 if unknown. If it is known, a PassReader rejects a
  // file that has changed since it was listed.
  int64_t modified = 0;
};

inline constexpr std::string_view kStandardInput = "-";

// Expands paths, directories and glob patterns (*, ? and [...]) into files. The entries keep their
// order, and each entry's files are sorted by name. A name that exists is never treated as a
// pattern. Inside a directory, names that begin with "." or "_", such as Hadoop's markers, are
// skipped. Temporary and metadata files, such as "part.csv.tmp" and "manifest.json", are skipped
// too, unless a pattern asks for them. An entry that matches no file fails with kInvalidArgument,
// unless data.command is set; then the entry, like any URL, is returned as it is, for the command
// to interpret.
Result<std::vector<DataFile>> ListFiles(FileSystem& files, const std::vector<std::string>& patterns,
                                        const DataSpec& data = {});

// Like ListFiles, but refuses pipes and standard input.
Result<std::vector<DataFile>> ListRereadableFiles(FileSystem& files,
                                                  const std::vector<std::string>& patterns,
                                                  const DataSpec& data = {});

// Appends the files under a directory, as ListFiles would list them. An empty directory is not an
// error. The paths of files that a writer has not finished are appended to `unfinished`.
Status AddFilesBelow(FileSystem& files, const std::string& directory, std::vector<DataFile>* out,
                     std::vector<std::string>* unfinished);

// Returns the partition columns that Hive and Spark encode in folder names, outermost first. For
// example, "day=3/part-0" gives the column "day" the value "3".
std::vector<std::pair<std::string, std::string>> PartitionValues(std::string_view path);

}  // namespace psctl
