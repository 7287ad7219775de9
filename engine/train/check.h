#pragma once

#include <optional>
#include <string>

#include "engine/formats/row_reader.h"
#include "engine/job/job.h"

namespace psctl {

struct CheckOptions {
  // The most rows to read, counted separately for the training files and for each evaluation set.
  std::optional<uint64_t> max_rows;
  bool json = false;
  uint64_t memory_bytes = 0;  // The machine's memory.
};

// Reports the errors that training would find in a job and its data, without training or writing
// anything. Returns a profile of the data and an estimate of the memory needed. Warnings go to
// env.logger, which must not be null.
Result<std::string> CheckJob(const ReaderEnv& env, const Job& job, const CheckOptions& options);

}  // namespace psctl
