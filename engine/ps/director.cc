#include "engine/ps/client.h"

namespace psctl {

using proto::Request;

Result<Director> Director::Connect(const Cluster& cluster) {
  PSCTL_ASSIGN(auto channel, Channel::Open(cluster));
  return Director(std::move(channel));
}

Status Director::SetNet(size_t phase, const DenseValues& values) {
  Request request;
  request.set_target(static_cast<uint32_t>(phase));
  channel_->SetDense(request, values);
  return channel_->Drain();
}

Status Director::EndDay(uint64_t step) {
  Request request;
  request.set_op(Request::END_DAY);
  request.set_step(step);
  channel_->SendToAll(request);
  return channel_->Drain();
}

Status Director::Save(const std::string& directory, proto::Manifest* manifest) {
  Request request;
  request.set_op(Request::SAVE);
  request.set_directory(directory);
  std::vector<proto::Reply> replies(channel_->servers());
  for (size_t server = 0; server < replies.size(); ++server) {
    channel_->Send(server, request, 0, {.header = &replies[server]});
  }
  PSCTL_TRY(channel_->Drain());
  for (const proto::Reply& reply : replies) {
    if (reply.parts_size() != manifest->tables_size() + manifest->nets_size()) {
      return Failed("a server saved another model than this job's");
    }
    auto part = reply.parts().begin();
    for (proto::StoredTable& table : *manifest->mutable_tables()) *table.add_parts() = *part++;
    for (proto::StoredNet& net : *manifest->mutable_nets()) *net.add_parts() = *part++;
  }
  return {};
}

Status Director::Read(Request::Op op, const std::string& directory) {
  Request request;
  request.set_op(op);
  request.set_directory(directory);
  channel_->SendToAll(request);
  return channel_->Drain();
}

}  // namespace psctl
