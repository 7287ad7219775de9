#include "engine/ps/geo_replica.h"
#include "engine/ps/row_traffic.h"
#include "engine/ps/server_backend.h"
#include "engine/ps/worker_channel.h"

namespace psctl {
namespace {

// A worker's parameters in async and sync mode.
class WorkerClient final : public Parameters {
 public:
  WorkerClient(const Job& job, WorkerChannel channel)
      : job_(job), channel_(std::move(channel)), held_rows_(job.tables.size()) {}

  Status Request(Step* step) override {
    SendLaggingRows();
    for (size_t index = 0; index < step->tables.size(); ++index) {
      TableStep& table = step->tables[index];
      RouteKeys(channel_->servers(), table.keys(), &table.routing);
      PullRows(*channel_, index, table.keys(), table.routing, table.rows);
    }
    return channel_->Flush();
  }

  void Prefetch(size_t table, std::span<const uint64_t> keys) override {
    channel_.QueuePrefetch(table, keys);
  }

  Status Await(size_t phase, DenseValues* dense) override {
    if (dense != nullptr && held_ == 0) {
      proto::Request request;
      request.set_target(static_cast<uint32_t>(phase));
      channel_->PullDense(request, dense);
    }
    PSCTL_TRY(channel_.DrainInPace());
    SendLaggingRows();
    return channel_->Flush();
  }

  Status Push(size_t phase, const Step& step, const DenseValues& gradients) override {
    if (job_.train.push_every > 1) {
      Hold(phase, step, gradients);
      if (held_ == job_.train.push_every) SendHeld();
      channel_.QueueDecay(phase, step);
      return channel_->Flush();
    }
    proto::Request request = PushRequest(phase, step);
    if (step.batch.count > 0) {
      lagging_ = {&step, phase};
      if (job_.phases[phase].trains_dense) channel_->PushDense(request, gradients);
    }
    channel_.NotePush();
    if (job_.train.mode != TrainSpec::Mode::kSync) return channel_->Flush();
    SendLaggingRows();
    request.set_op(proto::Request::END_STEP);
    channel_->SendToAll(request);
    return channel_->Drain();
  }

  Status Flush() override {
    SendLaggingRows();
    if (held_ > 0) SendHeld();
    return channel_.EndPhaseRun();
  }

 private:
  void SendRows(proto::Request& request, size_t table, const PushView& push,
                std::span<const uint32_t> routing) {
    const Phase::Push kind = job_.phases[request.target()].pushes[table];
    request.set_add_counts(kind == Phase::Push::kGradientsAndCounts);
    if (kind != Phase::Push::kNone) PushRows(*channel_, request, table, push, routing);
  }

  // Sends the rows of the previous push. A server answers in order, so they are held back until
  // after the next pull of the net. The server then applies them while the worker computes, rather
  // than while the worker waits.
  void SendLaggingRows() {
    const auto [step, phase] = std::exchange(lagging_, {});
    if (step == nullptr) return;
    proto::Request request = PushRequest(phase, *step);
    for (size_t index = 0; index < step->tables.size(); ++index) {
      SendRows(request, index, step->tables[index].push(), step->tables[index].routing);
    }
    channel_.QueueDecay(phase, *step);
  }

  void Hold(size_t phase, const Step& step, const DenseValues& gradients) {
    const uint64_t earlier = held_ > 0 ? held_request_.examples() : 0;
    held_request_ = PushRequest(phase, step);
    held_request_.set_examples(earlier + step.batch.count);
    for (size_t index = 0; index < step.tables.size(); ++index) {
      if (job_.phases[phase].pushes[index] == Phase::Push::kNone) continue;
      held_rows_[index].Append(step.tables[index].push());
    }
    if (held_++ == 0) {
      held_dense_ = gradients;
    } else {
      held_dense_.Add(gradients);
    }
  }

  void SendHeld() {
    for (size_t index = 0; index < held_rows_.size(); ++index) {
      const PushView all = held_rows_[index].view();
      merged_.Merge(job_.tables[index].accessor->layout(), {&all, 1});
      RouteKeys(channel_->servers(), merged_.view().keys, &routing_);
      SendRows(held_request_, index, merged_.view(), routing_);
      held_rows_[index].Clear();
    }
    if (job_.phases[held_request_.target()].trains_dense) {
      channel_->PushDense(held_request_, held_dense_);
    }
    held_ = 0;
    channel_.NotePush();
  }

  const Job& job_;
  WorkerChannel channel_;
  // The step whose rows are still to be pushed, and its phase.
  std::pair<const Step*, size_t> lagging_;

  // The batches that wait to be merged into one push.
  size_t held_ = 0;
  proto::Request held_request_;
  std::vector<SparsePush> held_rows_;
  DenseValues held_dense_;
  SparsePush merged_;
  std::vector<uint32_t> routing_;
};

}  // namespace

Result<std::unique_ptr<Parameters>> ConnectWorker(const Cluster& cluster, const Job& job,
                                                  size_t worker) {
  PSCTL_ASSIGN(WorkerChannel channel, WorkerChannel::Open(cluster, job, worker));
  if (job.train.mode == TrainSpec::Mode::kGeo) return NewGeoReplica(job, std::move(channel));
  return std::unique_ptr<Parameters>(std::make_unique<WorkerClient>(job, std::move(channel)));
}

}  // namespace psctl
