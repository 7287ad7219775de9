#include "engine/train/automatic_settings.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/base/text.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// A step moves the whole net both ways and through its optimizer, however few rows it has. But a
// net needs about this many steps to converge, and beyond kLargestBatch little more is saved.
constexpr double kLeastSteps = 900;
constexpr double kLeastStepsInPass = 16;
constexpr size_t kLargestBatch = 1024;
constexpr double kMostIdsInBatch = 1 << 17;

// Each further worker makes every gradient a step staler. To be as accurate as one, N workers need
// N * N times this many rows, and more if their batches are larger than kLargestBatch.
constexpr double kRowsPerSquaredWorker = 200'000;
constexpr size_t kMostAutomaticWorkers = 16;

constexpr size_t kWorkersPerServer = 3;
constexpr size_t kFirstPassParsers = 4;

// Fewer rows than this change no setting.
constexpr uint64_t kLeastRowsToScale = 200'000;

bool IsLeftOut(const Job& job, std::string_view section, std::string_view key) {
  const Value* table = job.written.Find(section);
  return table == nullptr || table->Find(key) == nullptr;
}

size_t ChooseBatchSize(const Job& job, const InputSize& input) {
  const Schedule& schedule = job.train.schedule;
  // A schedule counts steps, and so was written for one size of batch.
  if (schedule.warmup_steps > 0 || schedule.decay != Schedule::Decay::kNone) return 0;
  double rows = input.rows / kLeastSteps;
  if (job.train.pass_rows) {
    rows = std::min(rows, static_cast<double>(*job.train.pass_rows) / kLeastStepsInPass);
  }
  if (job.train.mode != TrainSpec::Mode::kAsync) rows /= static_cast<double>(job.CountWorkers());
  rows =
      std::min({rows, kMostIdsInBatch / std::max(input.ids_per_row, 1.0), double{kLargestBatch}});
  return std::bit_floor(static_cast<size_t>(rows));
}

// In the other modes, the number of workers is part of the result, which must not depend on the
// machine. The trainers of a cluster must agree on it, and may be sharing a machine.
size_t ChooseWorkers(const Job& job, const InputSize& input, size_t cores) {
  if (job.train.mode != TrainSpec::Mode::kAsync || job.train.device != TrainSpec::Device::kCpu ||
      !job.cluster.IsAlone()) {
    return 1;
  }
  const double large_steps =
      input.rows / static_cast<double>(std::max(job.train.batch_size, kLargestBatch));
  const double workers = std::sqrt(large_steps * kLargestBatch / kRowsPerSquaredWorker);
  return std::clamp<size_t>(static_cast<size_t>(workers), 1,
                            std::min(cores, kMostAutomaticWorkers));
}

}  // namespace

Result<std::string> ChooseAutomaticSettings(const InputSize& input, Machine machine, Job* job) {
  PSCTL_TRY(NetShapes(*job).status());
  std::vector<Graph> graphs;
  for (size_t phase = 0; phase < job->phases.size(); ++phase) {
    graphs.push_back(TrainingGraph(*job, phase, {0, job->cluster.trainers}));
  }
  const auto worker_bytes = [&graphs](size_t batch_size) {
    double bytes = 0;
    for (const Graph& graph : graphs) bytes += graph.WorkerBytes(batch_size);
    return bytes;
  };
  std::vector<std::string> raised;
  const auto raise = [&](const char* section, const char* key, size_t to, size_t* setting) {
    if (to <= *setting || !IsLeftOut(*job, section, key)) return;
    *setting = to;
    Value& value = *job->resolved.Find(section)->Find(key);
    value.integer = static_cast<int64_t>(to);
    raised.push_back(fmt::format("{}.{} = {}", section, key, to));
  };

  // The batch's size is part of the result, so its limit is not the machine's.
  constexpr double kMostBatchBytes = 256 << 20;
  size_t batch_size = ChooseBatchSize(*job, input);
  while (worker_bytes(batch_size) - worker_bytes(0) > kMostBatchBytes) batch_size /= 2;
  raise("train", "batch_size", batch_size, &job->train.batch_size);

  // Most of the memory is for the tables.
  const double fitting =
      static_cast<double>(machine.memory_bytes) / 8 / worker_bytes(job->train.batch_size);
  raise("train", "workers",
        std::min(ChooseWorkers(*job, input, machine.cores), static_cast<size_t>(fitting)),
        &job->train.workers);

  if (job->train.mode != TrainSpec::Mode::kCollective && job->cluster.IsAlone()) {
    const size_t busy = std::min(job->train.workers, machine.cores);
    raise("cluster", "servers", (busy + kWorkersPerServer - 1) / kWorkersPerServer,
          &job->cluster.servers);
  }
  // Nothing trains until the first pass has been parsed, and a pass that is shuffled is long.
  size_t parsers = (job->train.workers + 1) / 2;
  if (job->train.shuffle && input.rows >= kLeastRowsToScale)
    parsers = std::max(parsers, kFirstPassParsers);
  raise("train", "parsing_threads", std::min(parsers, machine.cores), &job->train.parsing_threads);
  return Join(raised, ", ");
}

Status ApplyAutomaticSettings(const ReaderEnv& env, Machine machine, Job* job) {
  PSCTL_ASSIGN(const InputSize input, EstimateInputSize(env, *job, kLeastRowsToScale));
  PSCTL_ASSIGN(const std::string raised, ChooseAutomaticSettings(input, machine, job));
  if (raised.empty() || env.logger == nullptr) return {};
  env.logger->Info(fmt::format("for this input and {} cores: {}", machine.cores, raised));
  return {};
}

}  // namespace psctl
