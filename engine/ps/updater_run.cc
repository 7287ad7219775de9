#include "engine/ps/updater_run.h"

#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/checkpoint/stored_plugins.h"
#include "engine/job/subsets.h"
#include "engine/store/admin_client.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

Status CheckFits(const Checkpoint& checkpoint, const Job& job) {
  const proto::Manifest& saved = checkpoint.manifest;
  PSCTL_ASSIGN(const Job earlier, checkpoint.SavedJob(nullptr));
  if (!earlier.is_updater) return InvalidArgument("this run was not saved by an updater");
  if (earlier.tables.size() != job.tables.size()) {
    return InvalidArgument("the job has {} tables, but the checkpoint {}", job.tables.size(),
                           earlier.tables.size());
  }
  for (size_t i = 0; i < job.tables.size(); ++i) {
    const TableSpec& table = job.tables[i];
    const proto::StoredTable& stored = saved.tables(static_cast<int>(i));
    if (stored.name() != table.name || stored.dim() != table.dim) {
      return InvalidArgument("tables.{}.dim is {}, but the checkpoint has tables.{} with {}",
                             table.name, table.dim, stored.name(), stored.dim());
    }
    PSCTL_TRY(CheckTable(stored, table));
  }
  return CheckPlugin("updater.optimizer", saved.nets(0).optimizer(),
                     StorePlugin(job.phases[0].optimizer->choice()));
}

}  // namespace

Result<NetShape> ShapeOfParameters(const StoredTensors& parameters) {
  NetShape shape;
  for (const proto::StoredTensor& stored : parameters) {
    if (stored.offset() != shape.weight_count || stored.rows() != 1 ||
        stored.columns() > NetShape::kMaxWeights - shape.weight_count) {
      return InvalidArgument("the parameters may have at most {} values in all",
                             NetShape::kMaxWeights);
    }
    shape.tensors.push_back(
        {stored.name(), Tensor::Role::kWeights, stored.offset(), 1, stored.columns()});
    shape.weight_count += RoundUp(stored.columns(), kBlockWeights);
  }
  return shape;
}

Status DescribeUpdater(FileSystem& files, const Job& job, const std::string& run,
                       proto::Reply* reply) {
  reply->set_settings(DescribeFor(Peer::kServer, job));
  reply->set_run(run);
  for (const TableSpec& table : job.tables) {
    proto::TableDescription* added = reply->add_tables();
    added->set_name(table.name);
    added->set_dim(static_cast<uint32_t>(table.dim));
    added->set_count_columns(static_cast<uint32_t>(table.count_columns));
    for (const RowInput& input : table.accessor->layout().inputs) {
      added->add_inputs(input.name);
      added->add_merges(input.merge);
    }
  }
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, run));
  if (checkpoints.empty()) return {};
  PSCTL_ASSIGN(const Checkpoint checkpoint, Checkpoint::Open(files, checkpoints.back().path));
  PSCTL_TRY(CheckFits(checkpoint, job).At(checkpoint.directory));
  reply->set_checkpoint(BaseName(checkpoint.directory));
  reply->set_checkpoint_number(checkpoints.back().id.passes);
  reply->set_fingerprint(checkpoint.Fingerprint());
  *reply->mutable_saved_setup()->mutable_parameters() = checkpoint.manifest.nets(0).tensors();
  return {};
}

Result<std::unique_ptr<UpdaterRun>> UpdaterRun::Open(FileSystem& files, const Job& job,
                                                     const std::string& path) {
  PSCTL_ASSIGN(RunDirectory directory, RunDirectory::Open(files, path));
  std::unique_ptr<UpdaterRun> run(new UpdaterRun(job, std::move(directory)));
  proto::Reply newest;
  PSCTL_TRY(DescribeUpdater(files, job, path, &newest));
  run->last_number_ = newest.checkpoint_number();
  // Pruning at start-up frees a full disk once the user has lowered checkpoint.keep. The newest
  // checkpoint is verified before older ones are removed.
  PSCTL_ASSIGN(const auto checkpoints, ListCheckpoints(files, path));
  if (checkpoints.size() > job.checkpoint.keep) {
    PSCTL_ASSIGN(const Checkpoint last, Checkpoint::Open(files, checkpoints.back().path));
    PSCTL_TRY(last.Verify(files));
    PSCTL_TRY(run->run_.Prune(job.checkpoint.keep));
    static_cast<void>(run->run_.RemoveLeftovers());
  }
  PSCTL_TRY(run->run_.WriteJob(job));
  return run;
}

Status UpdaterRun::BeginSave(proto::Reply* reply) {
  PSCTL_ASSIGN(const std::string directory, run_.BeginCheckpoint({++last_number_}));
  reply->set_checkpoint(BaseName(directory));
  reply->set_checkpoint_number(last_number_);
  return {};
}

Status UpdaterRun::EndSave(uint64_t number, const NetShape& shape, uint64_t steps,
                           std::string_view replies) {
  proto::Manifest manifest = NewManifest(job_, {shape});
  manifest.set_imported(true);
  manifest.set_passes(number);
  manifest.set_steps(steps);
  for (size_t server = 0; server < job_.cluster.CountServers(); ++server) {
    std::string bytes;
    proto::Reply reply;
    PSCTL_TRY(Unpack(&replies, &bytes));
    if (!reply.ParseFromString(bytes)) return Failed("a server's reply cannot be parsed");
    PSCTL_TRY(AddParts(reply, &manifest));
  }
  PSCTL_TRY(run_.FinishCheckpoint(manifest));
  PSCTL_TRY(run_.Prune(job_.checkpoint.keep));
  static_cast<void>(run_.RemoveLeftovers());  // The next save tries again.
  return {};
}

}  // namespace psctl
