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
// them out. If the job resumes a run, `saved` has that run's settings, whose batch size and rate
// scale are kept as far as is safe; otherwise it is null. Returns the settings that it has changed,
// as text for the log, or "". REQUIRES: job->cluster is final.
Result<std::string> ChooseAutomaticSettings(const InputSize& input, Machine machine,
                                            const TrainSpec* saved, Job* job);

// The same for the job's own input. It logs the settings for a large input or a changed batch, and
// warns of given ones that are known to ruin a net.
Status ApplyAutomaticSettings(const ReaderEnv& env, Machine machine, const TrainSpec* saved,
                              Job* job);

}  // namespace psctl
