#include "engine/train/crew.h"

#include <atomic>
#include <thread>

#include "engine/base/cpu.h"
#include "engine/ps/client.h"

namespace psctl {
namespace {

size_t DivideUp(size_t a, size_t b) { return (a + b - 1) / b; }

}  // namespace

Result<Crew> Crew::Connect(const Cluster& cluster, const Job& job,
                           const std::vector<NetShape>& shapes) {
  Crew crew(job);
  for (size_t worker = 0; worker < job.train.workers; ++worker) {
    PSCTL_ASSIGN(auto parameters, ConnectWorker(cluster, job, worker));
    crew.workers_.push_back(std::make_unique<Worker>(job, shapes, std::move(parameters)));
  }
  return crew;
}

uint64_t Crew::CountSteps(size_t rows) const {
  const size_t batches = DivideUp(rows, job_->train.batch_size);
  return job_->train.mode == TrainSpec::Mode::kSync ? DivideUp(batches, workers_.size()) : batches;
}

Status Crew::Run(const Sweep& sweep, std::vector<HeadMetrics>* metrics) {
  const size_t count = workers_.size();
  const size_t batches = DivideUp(sweep.pass.size(), job_->train.batch_size);
  const bool in_step = job_->train.mode == TrainSpec::Mode::kSync;
  std::atomic<size_t> next_batch = 0;
  std::atomic<bool> failed = false;
  Status first_failure;
  std::vector<std::vector<HeadMetrics>> own(count);

  const auto work = [&](size_t worker) {
    FlushSubnormalsToZero();
    size_t round = 0;
    // In sync mode a step is the next batch for each worker; in async, whoever is free goes next.
    const auto next = [&]() -> std::optional<Worker::Turn> {
      const size_t step = in_step ? round++ : next_batch++;
      if (failed || (in_step ? step * count : step) >= batches) return std::nullopt;
      return Worker::Turn{in_step ? step * count + worker : step, step + 1};
    };
    own[worker].resize(metrics->size());
    const Status status = workers_[worker]->Run(sweep, next, &own[worker]);
    if (!status.ok() && !failed.exchange(true)) first_failure = status;
    // Hanging up releases those that wait for this worker in a sync step.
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
