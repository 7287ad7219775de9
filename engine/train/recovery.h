// Restores a job's servers to the state that training starts or resumes from.
#pragma once

#include <optional>

#include "engine/checkpoint/run_directory.h"
#include "engine/cluster/environment.h"
#include "engine/store/training_backend.h"
#include "engine/train/plan.h"

namespace psctl {

// The flags of `psctl train` that have these names.
struct StartOptions {
  bool restart = false;
  bool migrate = false;
  bool replace_published = false;
};

struct StartingPoint {
  AdminClient admin;
  proto::Manifest manifest = {};  // The state to continue from, with the current job.

  // The run's checkpoint that training resumes from. Without one, the run starts over.
  std::optional<Checkpoint> checkpoint = std::nullopt;
  bool migrates = false;  // Whether the servers have only taken over what fits of it.
};

// Fails if training in `output` would overwrite the run that the job starts from, or tables
// imported from another trainer.
Status CheckOutput(FileSystem& files, const Job& job, const std::string& output);

// Returns the feature columns that were added to the run in `output` after it began.
Result<std::set<std::string>> FindAddedColumns(FileSystem& files, const Job& job,
                                               const std::string& output);

// Returns the job of the run's newest checkpoint that is intact and has a whole pass, if any.
Result<std::optional<Job>> NewestSavedJob(FileSystem& files, const std::string& run);

// Applies KeepFormerDefaults for the `run` that the job will resume. If there is no such run, or it
// has trained nothing, the run of train.init_from is used instead.
Result<Job> WithFormerDefaults(FileSystem& files, const PluginLoader& plugins, Job job,
                               const std::optional<std::string>& run);

// Sets aside a checkpoint from inside a pass, which training cannot go on from, and says why.
Status SetCutAside(Logger& logger, RunDirectory& run, const std::string& cut, std::string_view why);

// Moves the input to the position stored in a checkpoint.
using ResumeReading = std::function<Status(const proto::Manifest& manifest)>;

// Loads the run's newest intact checkpoint, and resumes reading from its position. Newer
// checkpoints that are damaged, and a cut that does not suit the job, are then set aside, with a
// warning. A failure, such as an incompatible job or only damaged checkpoints, leaves the run
// unchanged. With `migrate`, an incompatible job takes what it can from the checkpoint, as a warm
// start would.
//
// If no pass was ever saved, the servers are filled from train.init_from, or else get empty tables
// and each net's initial values. `restart` does the same, unless the servers have already saved a
// checkpoint, which shows that this process was relaunched into a running job. In a run that has
// published, such a fresh start needs `replace_published`.
Result<StartingPoint> Recover(const Environment& environment, const Job& job, const Plan& plan,
                              TrainingBackend& backend, RunDirectory& run,
                              const ResumeReading& resume, const StartOptions& options);

}  // namespace psctl
