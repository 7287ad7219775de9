#include "engine/train/worker_pool.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "engine/base/cpu.h"

namespace psctl {
namespace {

size_t DivideUp(size_t a, size_t b) { return (a + b - 1) / b; }

// Returns null if the worker computes on the CPU.
Result<std::unique_ptr<Device>> OpenDevice(const Job& job, const ProcessInfo& process,
                                           size_t worker) {
  if (process.cuda == nullptr) return std::unique_ptr<Device>();
  return process.cuda->new_device(process.GpuOf(job, worker), job.train.precision);
}

}  // namespace

Result<WorkerPool> WorkerPool::Connect(TrainingBackend& backend, const Job& job,
                                       const ProcessInfo& process) {
  WorkerPool worker_pool(job, process.launch.rank);
  for (size_t worker = 0; worker < job.train.workers; ++worker) {
    PSCTL_ASSIGN(auto device, OpenDevice(job, process, worker));
    PSCTL_ASSIGN(auto links, backend.ConnectWorker(worker));
    worker_pool.workers_.push_back(std::make_unique<Worker>(
        job, std::move(device), std::move(links.peers), std::move(links.parameters)));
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

Status WorkerPool::Run(const PhaseRun& phase_run, std::vector<HeadMetrics>* metrics) {
  const size_t count = workers_.size();
  const size_t batches = DivideUp(phase_run.pass.size(), job_->train.batch_size);
  const uint64_t steps = CountSteps(phase_run.pass);
  const bool in_step = job_->train.InStep();
  std::atomic<size_t> next_batch = 0;
  std::atomic<bool> failed = false;
  Status first_failure;
  std::vector<std::vector<HeadMetrics>> own(count);

  const auto work = [&](size_t worker) {
    FlushSubnormalsToZero();
    size_t round = 0;
    // In sync and collective mode, each worker takes its own batch of every round. Otherwise, the
    // first free worker takes the next batch.
    const auto next = [&]() -> std::optional<Worker::Turn> {
      const size_t step = phase_run.stride * (in_step ? round++ : next_batch++);
      if (failed || step >= (in_step ? steps : batches)) return std::nullopt;
      const size_t batch = in_step ? step * count + worker : step;
      const size_t of_all = BatchOfAll(rank_, batch);
      return Worker::Turn{batch, of_all, 1 + (in_step ? step : of_all)};
    };
    own[worker].resize(metrics->size());
    const Status status = workers_[worker]->Run(phase_run, next, &own[worker]);
    if (!status.ok() && !failed.exchange(true)) first_failure = status;
    // Destroying the worker closes its links, which releases any worker that waits for it in a sync
    // step or for the staleness bound.
    if (failed) workers_[worker].reset();
  };
  {
    std::vector<std::jthread> threads;
    for (size_t worker = 0; worker < count; ++worker) threads.emplace_back(work, worker);
  }
  PSCTL_TRY(first_failure);
  for (const std::vector<HeadMetrics>& heads : own) {
    for (size_t head = 0; head < heads.size(); ++head) {
      (*metrics)[head].all.Merge(heads[head].all);
      (*metrics)[head].conditional.Merge(heads[head].conditional);
    }
  }
  return {};
}

}  // namespace psctl
