// A run's earlier attempts. Starting over moves the checkpoints and reports to RUN/attempts/N,
// which is itself a run directory. That takes many renames, so in both directions the files pass
// through N.tmp. Anything found in N.tmp belongs to the run, and RecoverAttempts moves it back.
// REQUIRES, for every function: the caller holds the run's lock.
#pragma once

#include <string>

#include "engine/base/file_system.h"

namespace psctl {

// Moves the run's checkpoints and reports to a new attempt, and returns its path.
Result<std::string> SetAttemptAside(FileSystem& files, const std::string& run);

// Fails unless the run has that attempt. The message lists the attempts that exist.
Status CheckAttempt(FileSystem& files, const std::string& run, uint64_t number);

// Moves an attempt's files back into the run.
// REQUIRES: the run has no checkpoints or reports of its own.
Status RestoreAttempt(FileSystem& files, const std::string& run, uint64_t number);

// Rolls back an interrupted SetAttemptAside, and completes an interrupted RestoreAttempt.
Status RecoverAttempts(FileSystem& files, const std::string& run);

}  // namespace psctl
