// Some settings had a different default in an earlier release, or did not exist in it. The
// functions here preserve the meaning of runs and models stored by such a release.
#pragma once

#include "engine/job/job.h"

namespace psctl {

// Gives a stored job the settings that its release lacked, with the values that it implied.
void AddImpliedSettings(Value* stored);

// Removes from a model's settings those that an earlier release only implied, so that a run
// begun by an earlier release publishes deltas that still match its base.
void DropImpliedSettings(Value* settings);

enum class Continuation {
  kResume,     // The job continues the stored job's run.
  kWarmStart,  // The job only takes that run's tables and nets.
};

// Returns `job`, with a former default filled in wherever `stored` uses that default and `job`
// leaves the setting out. A warm start keeps only the defaults that affect the meaning of weights.
Result<Job> KeepFormerDefaults(const Job& job, const Job& stored, Continuation continuation,
                               const PluginLoader& plugins);

}  // namespace psctl
