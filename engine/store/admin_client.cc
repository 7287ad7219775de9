#include "engine/store/admin_client.h"

#include <algorithm>

#include "engine/base/path.h"
#include "engine/store/poll_write.h"

namespace psctl {

using proto::Request;

Status AddParts(const proto::Reply& reply, proto::Manifest* manifest) {
  if (reply.parts_size() != manifest->tables_size() + manifest->nets_size()) {
    return Failed("a server saved another model than this job's");
  }
  auto part = reply.parts().begin();
  for (proto::StoredTable& table : *manifest->mutable_tables()) *table.add_parts() = *part++;
  for (proto::StoredNet& net : *manifest->mutable_nets()) *net.add_parts() = *part++;
  return {};
}

Result<std::vector<proto::Reply>> AdminClient::AskAll(Request& request) {
  const MutexLock lock(*mutex_);
  return stores_->AskAll(request);
}

Result<bool> AdminClient::Reset(const Job& job) {
  Request request;
  request.set_op(Request::RESET);
  proto::Setup* setup = request.mutable_setup();
  setup->set_trainers(static_cast<uint32_t>(job.cluster.trainers));
  setup->set_workers(static_cast<uint32_t>(job.CountWorkers()));
  setup->set_sync(job.train.mode == TrainSpec::Mode::kSync);
  setup->set_max_staleness(job.train.max_staleness);
  PSCTL_ASSIGN(const auto replies, AskAll(request));
  return std::any_of(replies.begin(), replies.end(),
                     [](const proto::Reply& reply) { return reply.has_saved(); });
}

Status AdminClient::SetNet(size_t phase, const DenseValues& values) {
  Request request;
  request.set_target(static_cast<uint32_t>(phase));
  const MutexLock lock(*mutex_);
  return stores_->SetNet(request, values);
}

Status AdminClient::GetNet(size_t phase, DenseValues* values) {
  Request request;
  request.set_target(static_cast<uint32_t>(phase));
  const MutexLock lock(*mutex_);
  return stores_->GetNet(request, values);
}

Status AdminClient::BeginEndDay(uint64_t step) {
  Request request;
  request.set_op(Request::END_DAY);
  request.set_step(step);
  return AskAll(request).status();
}

Status AdminClient::BeginSave(const std::string& directory, const SavePlan& plan) {
  Request request;
  request.set_op(Request::SAVE);
  request.set_checkpoint(BaseName(directory));
  request.set_parent(plan.parent);
  request.set_whole(plan.whole);
  request.set_count(plan.merged_layers);
  return AskAll(request).status();
}

Status AdminClient::BeginVersion(const std::string& directory, bool base) {
  Request request;
  request.set_op(Request::WRITE_VERSION);
  request.set_checkpoint(BaseName(directory));
  request.set_whole(base);
  return AskAll(request).status();
}

Result<std::vector<proto::Reply>> AdminClient::AwaitWrite(const std::string& directory,
                                                          const std::function<bool()>& hurry) {
  return PollUntilWritten(BaseName(directory), [&](Request& request) {
    request.set_hurry(hurry && hurry());
    return AskAll(request);
  });
}

Result<SaveOutcome> AdminClient::AwaitSave(const std::string& directory,
                                           const std::function<bool()>& hurry,
                                           proto::Manifest* manifest) {
  PSCTL_ASSIGN(const auto replies, AwaitWrite(directory, hurry));
  SaveOutcome outcome;
  for (const proto::Reply& reply : replies) {
    PSCTL_TRY(AddParts(reply, manifest));
    outcome.whole = outcome.whole && reply.whole();
    if (outcome.damage.empty()) outcome.damage = reply.damage();
  }
  return outcome;
}

Status AdminClient::AwaitVersion(const std::string& directory, proto::ModelManifest* manifest) {
  PSCTL_ASSIGN(const auto replies, AwaitWrite(directory, nullptr));
  for (const proto::Reply& reply : replies) {
    if (reply.parts_size() != manifest->tables_size()) {
      return Failed("a server published another model than this job's");
    }
    for (int i = 0; i < reply.parts_size(); ++i) {
      *manifest->mutable_tables(i)->add_parts() = reply.parts(i);
    }
  }
  return {};
}

Status AdminClient::Load(const Checkpoint& checkpoint) {
  Request request;
  request.set_op(Request::LOAD);
  request.set_checkpoint(BaseName(checkpoint.directory));
  request.set_fingerprint(checkpoint.Fingerprint());
  return AskAll(request).status();
}

Status AdminClient::Inherit(const std::string& checkpoint, uint64_t earlier_steps) {
  Request request;
  request.set_op(Request::INHERIT);
  request.set_checkpoint(checkpoint);
  request.set_step(earlier_steps);
  return AskAll(request).status();
}

}  // namespace psctl
