#include "engine/store/admin_commands.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/checkpoint/run_directory.h"

namespace psctl {
namespace {

struct AdminCommand {
  Result<std::string> SharedPath(const std::string& folder, const std::string& name) const;
  Status Save() const;
  Status WriteVersion() const;
  Status PollWrite() const;
  Status Load() const;
  Status Inherit() const;

  FileSystem& files;
  const std::string& run;
  const proto::Request& request;
  Store& store;
  proto::Reply& reply;
};

Result<std::string> AdminCommand::SharedPath(const std::string& folder,
                                             const std::string& name) const {
  if (!IsPlainName(Split(name, '.')[0]) || name.find('/') != std::string::npos) return Malformed();
  std::string path = JoinPath(folder, name);
  // Listing the folder makes a network file system refresh its cached entries.
  PSCTL_ASSIGN(const std::vector<std::string> names, ListIfPresent(files, folder));
  if (std::binary_search(names.begin(), names.end(), name)) return path;
  return InvalidArgument(
      "{} does not see the others' {} in {}; every process needs the same run "
      "directory as --output, and one of them has another",
      store.Holder(), name, run);
}

Status AdminCommand::Save() const {
  PSCTL_ASSIGN(const std::string directory,
               SharedPath(CheckpointsFolder(run), request.checkpoint()));
  if (!directory.ends_with(kUnfinished)) return Malformed();
  SavePlan plan = {request.parent(), request.whole(), static_cast<int>(request.count())};
  if (plan.merged_layers != 0) {
    if (plan.merged_layers < 0) return Malformed();
    PSCTL_TRY(SharedPath(CheckpointsFolder(run), plan.parent).status());
  }
  store.BeginSave(directory, plan);
  return {};
}

Status AdminCommand::WriteVersion() const {
  PSCTL_ASSIGN(const std::string directory, SharedPath(ExportsFolder(run), request.checkpoint()));
  if (!directory.ends_with(kUnfinished)) return Malformed();
  store.BeginVersion(directory, request.whole());
  return {};
}

Status AdminCommand::PollWrite() const {
  StoreWriter* writer = store.FindWriter(request.checkpoint());
  if (writer == nullptr) return Malformed();
  if (request.hurry()) writer->Hurry();
  reply.set_more(!writer->done());
  if (reply.more()) return {};
  PSCTL_ASSIGN(const StoreWriter::Written written, writer->result());
  for (const proto::StoredFile& part : written.parts) *reply.add_parts() = part;
  reply.set_whole(written.outcome.whole);
  reply.set_damage(written.outcome.damage);
  return {};
}

Status AdminCommand::Load() const {
  PSCTL_ASSIGN(const std::string directory,
               SharedPath(CheckpointsFolder(run), request.checkpoint()));
  PSCTL_ASSIGN(const Checkpoint checkpoint, Checkpoint::Open(files, directory));
  if (checkpoint.Fingerprint() == request.fingerprint()) return store.Load(checkpoint);
  return InvalidArgument(
      "{} sees another {}; every process needs the same run directory as --output", store.Holder(),
      directory);
}

// A bare name refers to one of this run's checkpoints. A path comes from train.init_from.
Status AdminCommand::Inherit() const {
  std::string directory = request.checkpoint();
  if (directory.find('/') == std::string::npos) {
    PSCTL_ASSIGN(directory, SharedPath(CheckpointsFolder(run), directory));
  } else if (!store.job().train.init_from) {
    return Malformed();
  }
  return store.Inherit(directory, request.step());
}

}  // namespace

Status Malformed() { return Failed("the request does not fit this server's model"); }

Status RunAdminCommand(FileSystem& files, const std::string& run, const proto::Request& request,
                       Store* store, proto::Reply* reply) {
  const AdminCommand command = {files, run, request, *store, *reply};
  switch (request.op()) {
    case proto::Request::END_DAY:
      store->BeginEndDay(request.step());
      return {};
    case proto::Request::POLL_WRITE:
      return command.PollWrite();
    case proto::Request::SAVE:
      return command.Save();
    case proto::Request::WRITE_VERSION:
      return command.WriteVersion();
    case proto::Request::LOAD:
      return command.Load();
    case proto::Request::INHERIT:
      return command.Inherit();
    default:
      return Failed("request {} is unknown to this server", static_cast<int>(request.op()));
  }
}

}  // namespace psctl
