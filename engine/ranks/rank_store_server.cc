#include "engine/ranks/rank_store_server.h"

#include "engine/base/bytes.h"
#include "engine/base/packing.h"
#include "engine/rpc/wire_status.h"
#include "engine/store/admin_commands.h"

namespace psctl {

using proto::Request;

namespace {

// Packs a partition's share of a net that has `total` weights. `weights` starts at index `first`.
void PackShare(std::span<const float> weights, size_t first, size_t total,
               std::span<const double> norm_stats, Partition partition, std::string* out) {
  weights = weights.first(partition.WeightsEnd(total) - first)
                .subspan(partition.WeightsBegin(total) - first);
  norm_stats = norm_stats.first(partition.NormStatsSize(norm_stats.size()));
  Pack(out, std::vector(weights.begin(), weights.end()),
       std::vector(norm_stats.begin(), norm_stats.end()));
}

}  // namespace

class RankStoreServer::Stores final : public AdminClient::Stores {
 public:
  explicit Stores(RankStoreServer& store_server) : store_server_(store_server) {}

  Result<std::vector<proto::Reply>> AskAll(Request& request) override {
    return Ask(Orders(request));
  }

  Status SetNet(const Request& request, const DenseValues& values) override {
    Request set = request;
    set.set_op(Request::SET_WEIGHTS);
    Group::Messages orders = Orders(set);
    for (size_t rank = 0; rank < orders.size(); ++rank) {
      const Partition held =
          Store::HeldOfNet(store_server_.job_, request.target(), {rank, orders.size()});
      PackShare(values.weights, 0, values.weights.size(), values.norm_stats, held, &orders[rank]);
    }
    return Ask(std::move(orders)).status();
  }

  Status GetNet(const Request& request, DenseValues* values) override {
    Request pull = request;
    pull.set_op(Request::PULL_WEIGHTS);
    PSCTL_TRY(Ask(Orders(pull)).status());
    *values = {};
    for (std::string_view body : bodies_) {
      DenseValues share;
      PSCTL_TRY(Unpack(&body, &share.weights, &share.norm_stats));
      AppendAll(share.weights, &values->weights);
      AppendAll(share.norm_stats, &values->norm_stats);
    }
    bodies_.clear();
    return {};
  }

 private:
  Group::Messages Orders(const Request& request) const {
    std::string order;
    Pack(&order, request.SerializeAsString());
    return Group::Messages(store_server_.group_->size(), order);
  }

  Result<std::vector<proto::Reply>> Ask(Group::Messages orders) {
    PSCTL_ASSIGN(const Group::Messages answers, store_server_.Command(std::move(orders)));
    std::vector<proto::Reply> replies;
    bodies_.clear();
    for (std::string_view answer : answers) {
      std::string header;
      PSCTL_TRY(Unpack(&answer, &header));
      proto::Reply& reply = replies.emplace_back();
      if (!reply.ParseFromString(header)) return Failed("a rank's reply cannot be parsed");
      PSCTL_TRY(StatusOf(reply));
      bodies_.emplace_back(answer);
    }
    return replies;
  }

  RankStoreServer& store_server_;
  Group::Messages bodies_;
};

RankStoreServer::RankStoreServer(FileSystem& files, const Job& job,
                                 const std::vector<NetShape>& shapes, std::string run,
                                 std::unique_ptr<Group> group)
    : files_(files), job_(job), shapes_(shapes), run_(std::move(run)), group_(std::move(group)) {
  if (group_->rank() == 0) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

RankStoreServer::~RankStoreServer() = default;

AdminClient RankStoreServer::NewAdminClient() {
  return AdminClient(std::make_unique<Stores>(*this));
}

Status RankStoreServer::Shutdown() {
  if (group_->rank() == 0) return group_->Scatter({}).status();
  thread_.join();
  return {};
}

Result<Group::Messages> RankStoreServer::Command(Group::Messages orders) {
  PSCTL_ASSIGN(const std::string order, group_->Scatter(std::move(orders)));
  return group_->Gather(Answer(order));
}

// An exchange fails only if a rank is lost. The other threads detect that themselves, so this one
// just returns.
void RankStoreServer::Serve(const std::stop_token& stop) {
  for (;;) {
    auto order = group_->Scatter({}, [&stop] { return stop.stop_requested(); });
    if (!order.ok() || order->empty() || !group_->Gather(Answer(*order)).ok()) return;
  }
}

std::string RankStoreServer::Answer(std::string_view order) {
  std::string header;
  Request request;
  proto::Reply reply;
  std::string body;
  const Status status = Unpack(&order, &header).ok() && request.ParseFromString(header)
                            ? Execute(request, order, &reply, &body)
                            : Failed("rank 0's request cannot be parsed");
  SetStatus(status, &reply);
  std::string answer;
  Pack(&answer, reply.SerializeAsString());
  return answer + body;
}

Status RankStoreServer::Execute(const Request& request, std::string_view body, proto::Reply* reply,
                                std::string* reply_body) {
  const Partition partition = {group_->rank(), group_->size()};
  if (request.op() == Request::RESET) {
    store_.reset();  // Free the old tables first, so that two sets are never in memory.
    store_ = std::make_unique<Store>(files_, run_, job_, shapes_, partition);
    return {};
  }
  if (request.op() != Request::SET_WEIGHTS && request.op() != Request::PULL_WEIGHTS) {
    return RunAdminCommand(files_, run_, request, store_.get(), reply);
  }
  DenseTable& net = store_->net(request.target());
  if (request.op() == Request::PULL_WEIGHTS) {
    PackShare(net.weights(), net.begin(), net.total(), net.norm_stats(), partition, reply_body);
    return {};
  }
  DenseValues values;
  PSCTL_TRY(Unpack(&body, &values.weights, &values.norm_stats));
  PSCTL_CHECK(values.weights.size() == net.weights().size() &&
              values.norm_stats.size() == net.norm_stats().size());
  std::ranges::copy(values.weights, net.weights().begin());
  std::ranges::copy(values.norm_stats, net.norm_stats().begin());
  return {};
}

}  // namespace psctl
