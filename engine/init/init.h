// psctl init.
#pragma once

#include <string>
#include <vector>

#include "engine/formats/row_reader.h"

namespace psctl {

struct InitOptions {
  std::vector<std::string> files;      // As in data.train, but relative to `here`.
  std::vector<std::string> labels;     // One for each head.
  std::vector<std::string> overrides;  // --set assignments that say how the files are read.
  std::string here;                    // The working directory, as an absolute path.
  std::string job_directory;           // Absolute, or empty if it is not known.
};

// Returns the text of a job for the files, and logs each column that is left out.
Result<std::string> DraftJob(const ReaderEnv& env, const InitOptions& options);

}  // namespace psctl
