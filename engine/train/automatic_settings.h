// The settings whose defaults follow the input and the machine. psctl-job(5) states the rules.
#pragma once

#include "engine/input/input_size.h"

namespace psctl {

// What one process may use.
struct Machine {
  size_t cores = 1;
  uint64_t memory_bytes = 0;
};

// Gives train.batch_size, train.rate_scale, train.workers, train.parsing_threads and
// cluster.servers their values, in the job and in its resolved settings, wherever the job leaves
// them out. Returns those that it has raised, as text for the log, or "". REQUIRES: job->cluster is
// final.
Result<std::string> ChooseAutomaticSettings(const InputSize& input, Machine machine, Job* job);

// The same for the job's own input. For a large input, it logs what it has raised.
Status ApplyAutomaticSettings(const ReaderEnv& env, Machine machine, Job* job);

}  // namespace psctl
