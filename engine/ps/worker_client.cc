#include <algorithm>
#include <cstring>

#include "engine/ps/client.h"
#include "engine/table/sharding.h"

namespace psctl {
namespace {

// Copies `count` rows of `width` values to `to`, and returns the end of what it wrote. They are the
// rows at `positions`, or, without positions, those from `first` on.
template <typename T>
char* Gather(const std::vector<T>& from, size_t width, const uint32_t* positions, size_t first,
             size_t count, char* to) {
  T* out = reinterpret_cast<T*>(to);
  if (positions == nullptr) {
    out = std::copy_n(from.data() + first * width, count * width, out);
  } else {
    for (size_t i = 0; i < count; ++i) {
      out = std::copy_n(from.data() + positions[i] * width, width, out);
    }
  }
  return reinterpret_cast<char*>(out);
}

class WorkerClient final : public Parameters {
 public:
  WorkerClient(const Job& job, std::unique_ptr<Channel> channel)
      : job_(job), channel_(std::move(channel)) {}

  Status Request(Step* step) override {
    proto::Request request;
    request.set_op(proto::Request::PULL_ROWS);
    for (size_t index = 0; index < step->tables.size(); ++index) {
      TableStep& table = step->tables[index];
      const size_t width = job_.tables[index].pull_width();
      const size_t row_bytes = width * sizeof(float);
      Route(&table);
      request.set_target(static_cast<uint32_t>(index));
      ForEachFrame(table, std::max(row_bytes, sizeof(uint64_t)),
                   [&](size_t server, const uint32_t* positions, size_t first, size_t count) {
                     request.set_count(count);
                     float* rows = table.rows.data() + (positions == nullptr ? first * width : 0);
                     char* body = channel_->Send(server, request, count * sizeof(uint64_t),
                                                 {rows, row_bytes, count, positions});
                     Gather(table.keys(), 1, positions, first, count, body);
                   });
    }
    return channel_->Flush();
  }

  Status Await(size_t phase, DenseValues* dense) override {
    if (dense != nullptr) {
      proto::Request request;
      request.set_target(static_cast<uint32_t>(phase));
      channel_->PullDense(request, dense);
    }
    return channel_->Drain();
  }

  Status Push(size_t phase, const Step& step, const DenseValues& gradients) override {
    const Phase& spec = job_.phases[phase];
    proto::Request request;
    request.set_step(step.number);
    request.set_rate_scale(step.rate_scale);
    request.set_examples(step.batch.count);
    for (size_t index = 0; index < step.tables.size() && step.batch.count > 0; ++index) {
      if (spec.pushes[index] == Phase::Push::kNone) continue;
      request.set_add_counts(spec.pushes[index] == Phase::Push::kGradientsAndCounts);
      PushRows(request, index, step.tables[index]);
    }
    request.set_target(static_cast<uint32_t>(phase));
    if (spec.trains_dense && step.batch.count > 0) channel_->PushDense(request, gradients);
    if (job_.train.mode != TrainSpec::Mode::kSync) return channel_->Flush();
    request.set_op(proto::Request::END_STEP);
    channel_->SendToAll(request);
    return channel_->Drain();
  }

  Status Flush() override { return channel_->Drain(); }

 private:
  // With several servers, leaves in `routing` the keys' positions grouped by server, and after
  // them the end of each group.
  void Route(TableStep* table) const {
    const size_t servers = channel_->servers();
    if (servers == 1) return;
    const std::vector<uint64_t>& keys = table->keys();
    const auto owner = [&](size_t i) { return Partition::OwnerOfShard(ShardOf(keys[i]), servers); };
    table->routing.assign(keys.size() + servers, 0);
    const std::span<uint32_t> next = std::span(table->routing).last(servers);
    for (size_t i = 0; i < keys.size(); ++i) ++next[owner(i)];
    uint32_t begin = 0;
    for (uint32_t& count : next) begin += std::exchange(count, begin);
    for (size_t i = 0; i < keys.size(); ++i) {
      table->routing[next[owner(i)]++] = static_cast<uint32_t>(i);
    }
  }

  // Calls visit(server, positions, first, count), as for Gather, for each frame's worth of keys.
  template <typename Visit>
  void ForEachFrame(const TableStep& table, size_t bytes_per_key, Visit visit) const {
    const size_t most = kMaxBodyBytes / bytes_per_key;
    const size_t keys = table.keys().size();
    const bool routed = channel_->servers() > 1;
    for (size_t server = 0, first = 0; server < channel_->servers(); ++server) {
      for (const size_t end = routed ? table.routing[keys + server] : keys; first < end;) {
        const size_t count = std::min(most, end - first);
        visit(server, routed ? &table.routing[first] : nullptr, first, count);
        first += count;
      }
    }
  }

  void PushRows(proto::Request& request, size_t index, const TableStep& table) {
    const size_t inputs = job_.tables[index].input_targets.size();
    const size_t width = job_.tables[index].weight_width();
    const size_t record_bytes =
        sizeof(uint64_t) + inputs * sizeof(double) + width * sizeof(float) + sizeof(uint32_t);
    request.set_op(proto::Request::PUSH_ROWS);
    request.set_target(static_cast<uint32_t>(index));
    ForEachFrame(table, record_bytes,
                 [&](size_t server, const uint32_t* positions, size_t first, size_t count) {
                   request.set_count(count);
                   char* body = channel_->Send(server, request, count * record_bytes, {});
                   body = Gather(table.keys(), 1, positions, first, count, body);
                   body = Gather(table.inputs, inputs, positions, first, count, body);
                   body = Gather(table.gradients, width, positions, first, count, body);
                   Gather(table.features, 1, positions, first, count, body);
                 });
  }

  const Job& job_;
  const std::unique_ptr<Channel> channel_;
};

}  // namespace

Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker) {
  PSCTL_ASSIGN(auto channel, Channel::Open(cluster));
  proto::Request request;
  request.set_op(proto::Request::JOIN);
  request.set_worker(static_cast<uint32_t>(worker));
  channel->SendToAll(request);
  PSCTL_TRY(channel->Drain());
  return std::unique_ptr<Parameters>(std::make_unique<WorkerClient>(job, std::move(channel)));
}

}  // namespace psctl
