#include "engine/train/worker_pool.h"

#include <algorithm>
#include <thread>

#include "engine/base/cpu.h"
#include "engine/base/packing.h"

namespace psctl {
namespace {

size_t DivideUp(size_t a, size_t b) { return (a + b - 1) / b; }

// Returns null if the worker computes on the CPU.
Result<std::unique_ptr<Device>> OpenDevice(const Job& job, const ProcessInfo& process,
                                           size_t worker) {
  if (process.cuda == nullptr) return std::unique_ptr<Device>();
  return process.cuda->new_device(process.GpuOf(job, worker));
}

}  // namespace

Result<WorkerPool> WorkerPool::Connect(TrainingBackend& backend, const Job& job,
                                       const ProcessInfo& process) {
  WorkerPool worker_pool(job, process.launch.rank);
  for (size_t worker = 0; worker < job.train.workers; ++worker) {
    PSCTL_ASSIGN(auto device, OpenDevice(job, process, worker));
    PSCTL_ASSIGN(auto links, backend.ConnectWorker(worker, device.get()));
    worker_pool.workers_.push_back(
        std::make_unique<Worker>(job, std::move(device), std::move(links)));
  }
  return worker_pool;
}

size_t WorkerPool::BatchOfAll(size_t rank, size_t batch) const {
  const size_t own = workers_.size();
  return batch / own * job_->CountWorkers() + rank * own + batch % own;
}

uint64_t WorkerPool::CountSteps(const Pass& pass) const {
  size_t batches = 0;
  for (size_t rank = 0; rank < pass.shares().size(); ++rank) {
    const size_t own = DivideUp(pass.shares()[rank], job_->train.batch_size);
    if (own > 0) batches = std::max(batches, BatchOfAll(rank, own - 1) + 1);
  }
  return job_->train.InStep() ? DivideUp(batches, job_->CountWorkers()) : batches;
}

WorkerPool::Progress WorkerPool::NewProgress() const {
  Progress progress;
  progress.merges_workers = job_->IsLoneAndAsync();
  progress.metrics.resize(workers_.size());
  for (std::vector<HeadMetrics>& heads : progress.metrics) heads.resize(job_->heads.size());
  return progress;
}

void WorkerPool::Progress::AddMetricsTo(std::vector<HeadMetrics>* total) const {
  for (const std::vector<HeadMetrics>& heads : metrics) {
    for (size_t head = 0; head < heads.size(); ++head) {
      (*total)[head].all.Merge(heads[head].all);
      (*total)[head].conditional.Merge(heads[head].conditional);
    }
  }
}

void WorkerPool::Progress::PackInto(std::string* out) const {
  const auto pack = [out](const std::vector<HeadMetrics>& heads) {
    for (const HeadMetrics& head : heads) {
      head.all.PackInto(out);
      head.conditional.PackInto(out);
    }
  };
  Pack(out, turns);
  if (merges_workers) {
    std::vector<HeadMetrics> total(metrics[0].size());
    AddMetricsTo(&total);
    pack(total);
  } else {
    std::ranges::for_each(metrics, pack);
  }
}

Status WorkerPool::Progress::UnpackFrom(std::string_view* in) {
  PSCTL_TRY(Unpack(in, &turns));
  for (std::vector<HeadMetrics>& heads :
       std::span(metrics).first(merges_workers ? 1 : metrics.size())) {
    for (HeadMetrics& head : heads) {
      PSCTL_TRY(head.all.MergePacked(in));
      PSCTL_TRY(head.conditional.MergePacked(in));
    }
  }
  return {};
}

Status WorkerPool::Run(const PhaseRun& phase_run, Progress* progress, const Supervisor& supervise) {
  const size_t count = workers_.size();
  const bool in_step = job_->train.InStep();
  const size_t all_turns = in_step ? CountSteps(phase_run.pass)
                                   : DivideUp(phase_run.pass.size(), job_->train.batch_size);
  TurnCounter turns(progress->turns, DivideUp(all_turns, phase_run.stride), count, in_step);
  const auto work = [&](size_t worker) {
    FlushSubnormalsToZero();
    size_t taken = 0;
    const auto next = [&]() -> std::optional<Worker::Turn> {
      const std::optional<size_t> turn = turns.Next(taken++);
      if (!turn) return std::nullopt;
      const size_t step = phase_run.stride * *turn;
      const size_t batch = in_step ? step * count + worker : step;
      const size_t of_all = BatchOfAll(rank_, batch);
      return Worker::Turn{batch, of_all, 1 + (in_step ? step : of_all)};
    };
    turns.Fail(workers_[worker]->Run(phase_run, next, &progress->metrics[worker]));
    // Destroying the worker closes its links, which releases any worker that waits for it in a sync
    // step or for the staleness bound.
    if (!turns.failure().ok()) workers_[worker].reset();
    turns.Leave();
  };
  {
    std::vector<std::jthread> threads;
    for (size_t worker = 0; worker < count; ++worker) threads.emplace_back(work, worker);
    if (supervise) turns.Fail(supervise(&turns));
  }
  progress->turns = turns.end();
  return turns.failure();
}

}  // namespace psctl
