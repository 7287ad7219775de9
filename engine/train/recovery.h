// Brings a job's servers to the state that training goes on from.
#pragma once

#include <memory>
#include <optional>

#include "engine/checkpoint/run_directory.h"
#include "engine/data/pass_reader.h"
#include "engine/ps/client.h"
#include "engine/ps/local_servers.h"
#include "engine/train/environment.h"
#include "engine/train/plan.h"

namespace psctl {

struct StartingPoint {
  std::unique_ptr<LocalServers> servers;
  std::optional<Director> director;
  std::optional<Checkpoint> checkpoint;  // None if nothing has been trained.

  // What a run that starts afresh has from train.init_from.
  std::optional<proto::Origin> origin;
  uint32_t days = 0;
};

// Fails if training in `output` would replace what the job starts from, or imported tables.
Status CheckOutput(FileSystem& files, const Job& job, const std::string& output);

// New servers, with what train.init_from gives them, or else with empty tables and each net's
// initial values.
Result<StartingPoint> StartAfresh(const Environment& environment, const Job& job, const Plan& plan);

// Loads the run's newest whole checkpoint, and moves `reader` to its position. Damaged ones that
// are newer are then set aside, with a warning. Starts afresh if no pass was ever saved. A failure,
// such as a job that does not fit or nothing but damaged checkpoints, leaves the run as it was.
Result<StartingPoint> Recover(const Environment& environment, const Job& job, const Plan& plan,
                              RunDirectory& run, PassReader& reader);

}  // namespace psctl
