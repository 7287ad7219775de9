#include "engine/ps/worker_channel.h"

#include "engine/ps/row_traffic.h"
#include "engine/store/store.h"

namespace psctl {

using proto::Request;

Result<WorkerChannel> WorkerChannel::Open(const Cluster& cluster, const Job& job, size_t worker) {
  WorkerChannel joined;
  joined.paced_ = job.train.mode != TrainSpec::Mode::kSync && job.CountWorkers() > 1;
  for (size_t phase = 0; phase < job.phases.size(); ++phase) {
    joined.sends_decay_.push_back(!job.train.InStep() && Store::Decays(job, phase));
  }
  PSCTL_ASSIGN(joined.channel_, Channel::Open(cluster));
  Request request;
  request.set_op(Request::JOIN);
  request.set_worker(static_cast<uint32_t>(worker));
  joined->SendToAll(request);
  PSCTL_TRY(joined->Drain());
  return joined;
}

void WorkerChannel::QueueDecay(size_t phase, const Step& step, double share) {
  if (!sends_decay_[phase]) return;
  Request request = PushRequest(phase, step);
  request.set_op(Request::DECAY_ROWS);
  request.set_rate_scale(share * step.rate_scale);
  channel_->SendToAll(request);
}

void WorkerChannel::QueuePrefetch(size_t table, std::span<const uint64_t> keys) {
  RouteKeys(channel_->servers(), keys, &routing_);
  PrefetchRows(*channel_, table, keys, routing_);
}

void WorkerChannel::TellLimiter(Request::Op op) {
  Request request;
  request.set_op(op);
  if (paced_) channel_->Send(0, request, 0, {});
}

Status WorkerChannel::DrainInPace() {
  if (std::exchange(pushed_, false)) TellLimiter(Request::PACE);
  return channel_->Drain();
}

Status WorkerChannel::EndPhaseRun() {
  pushed_ = false;
  TellLimiter(Request::END_PHASE_RUN);
  return channel_->Drain();
}

Request PushRequest(size_t phase, const Step& step) {
  Request request;
  request.set_target(static_cast<uint32_t>(phase));
  request.set_step(step.number);
  request.set_rate_scale(step.rate_scale);
  request.set_examples(step.batch.count);
  return request;
}

}  // namespace psctl
