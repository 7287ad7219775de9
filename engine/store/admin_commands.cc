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
  PSCTL_ASSIGN(const auto parts, store.Save(files, directory));
  for (const proto::StoredFile& part : parts) *reply.add_parts() = part;
  return {};
}

Status AdminCommand::WriteVersion() const {
  const std::string folder = ExportsFolder(run);
  PSCTL_ASSIGN(const std::string directory, SharedPath(folder, request.checkpoint()));
  if (!directory.ends_with(kUnfinished)) return Malformed();
  std::optional<std::string> parent;
  if (!request.parent().empty()) {
    PSCTL_ASSIGN(parent, SharedPath(folder, request.parent()));
  }
  auto parts = store.WriteVersion(files, directory, parent);
  // Report the damage in the reply. A failed request would end the job, whereas the chief can write
  // a base instead of this delta.
  if (parts.status().code() == Status::Code::kCorruption) {
    reply.set_parent_damage(parts.status().message());
    return {};
  }
  PSCTL_TRY(parts.status());
  for (const proto::StoredFile& part : *parts) *reply.add_parts() = part;
  return {};
}

Status AdminCommand::Load() const {
  PSCTL_ASSIGN(const std::string directory,
               SharedPath(CheckpointsFolder(run), request.checkpoint()));
  PSCTL_ASSIGN(const Checkpoint checkpoint, Checkpoint::Open(files, directory));
  if (checkpoint.Fingerprint() == request.fingerprint()) return store.Load(files, checkpoint);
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
  return store.Inherit(files, directory, request.step());
}

}  // namespace

Status Malformed() { return Failed("the request does not fit this server's model"); }

Status RunAdminCommand(FileSystem& files, const std::string& run, const proto::Request& request,
                       Store* store, proto::Reply* reply) {
  const AdminCommand command = {files, run, request, *store, *reply};
  switch (request.op()) {
    case proto::Request::END_DAY:
      return store->EndDay(request.step());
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
