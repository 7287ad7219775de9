#pragma once

#include <string>
#include <vector>

#include "engine/formats/row_reader.h"
#include "engine/job/job.h"

namespace psctl {

// Reads a job file, with the same compression and byte order marks as a data file, and applies the
// --set `overrides`. If the job does not set data.format, and its first training file is clearly in
// a token format, that format is used. Errors in the job are kInvalidArgument, and say where they
// are.
Result<Job> LoadJob(const ReaderEnv& env, const PluginLoader& plugins, const std::string& path,
                    const std::vector<std::string>& overrides);

}  // namespace psctl
