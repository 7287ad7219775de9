#pragma once

#include <memory>

#include "engine/checkpoint/run_directory.h"
#include "engine/store/protocol.pb.h"

namespace psctl {

// Returns the shape of the single net that holds an updater's parameters. Fails unless each
// parameter starts at the first block after the previous one.
Result<NetShape> ShapeOfParameters(const StoredTensors& parameters);

// Fills in the reply to DESCRIBE, except for the generation. Fails if the newest checkpoint is
// incompatible with the job.
Status DescribeUpdater(FileSystem& files, const Job& job, const std::string& run,
                       proto::Reply* reply);

// The run directory of an updater. Clients may join and leave at any time, so server 0 holds the
// directory for them.
class UpdaterRun {
 public:
  // `files` and `job` must outlive the result.
  static Result<std::unique_ptr<UpdaterRun>> Open(FileSystem& files, const Job& job,
                                                  const std::string& path);

  // Handle BEGIN_SAVE and END_SAVE, as protocol.proto describes them.
  Status BeginSave(proto::Reply* reply);
  Status EndSave(uint64_t number, const NetShape& shape, uint64_t steps, std::string_view replies);

  // Removes the files of that save, unless it has been completed.
  void AbandonSave(uint64_t number) { run_.Abandon({number}); }

 private:
  UpdaterRun(const Job& job, RunDirectory run) : job_(job), run_(std::move(run)) {}

  const Job& job_;
  RunDirectory run_;
  uint64_t last_number_ = 0;
};

}  // namespace psctl
