// Brings a job's servers to the state that training goes on from.
#pragma once

#include <optional>

#include "engine/checkpoint/run_directory.h"
#include "engine/ps/fabric.h"
#include "engine/train/environment.h"
#include "engine/train/plan.h"

namespace psctl {

struct StartingPoint {
  Director director;
  bool restarts = false;                                // What the run holds is to be discarded.
  std::optional<Checkpoint> checkpoint = std::nullopt;  // None if nothing has been trained.

  // What a run that starts afresh has from train.init_from.
  std::optional<proto::Origin> origin = std::nullopt;
  uint32_t days = 0;
};

// Fails if training in `output` would replace what the job starts from, or another trainer's
// tables.
Status CheckOutput(FileSystem& files, const Job& job, const std::string& output);

// Makes reading go on where a checkpoint left off.
using ResumeReading = std::function<Status(const proto::Manifest& manifest)>;

// Loads the run's newest whole checkpoint, and resumes reading from it. Damaged ones that
// are newer are then set aside, with a warning. A failure, such as a job that does not fit or
// nothing but damaged checkpoints, leaves the run as it was.
//
// If no pass was ever saved, the servers get what train.init_from gives, or else empty tables and
// each net's initial values. The same goes with `restart`, unless the servers show that this
// process has only been started again, into a job that is under way.
Result<StartingPoint> Recover(const Environment& environment, const Job& job, const Plan& plan,
                              Fabric& fabric, RunDirectory& run, const ResumeReading& resume,
                              bool restart);

}  // namespace psctl
