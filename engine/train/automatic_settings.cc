#include "engine/train/automatic_settings.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/base/text.h"
#include "engine/job/readers.h"
#include "engine/model/net_graph.h"

namespace psctl {
namespace {

// A step moves the whole net both ways and through its optimizer, however few rows it has, so
// larger batches are faster, up to about kLargestBatch. But a net needs enough steps to converge,
// and far more of them unless its learning rates rise with the batch.
constexpr double kLeastScaledSteps = 900;
constexpr double kLeastUnscaledSteps = 20'000;
constexpr double kLeastStepsInPass = 16;  // For each worker.
constexpr size_t kLargestBatch = 1024;
constexpr double kMostIdsInBatch = 1 << 17;

// Each further worker makes every gradient a step staler. To be about as accurate as one, N workers
// need N^3 times this many rows.
constexpr double kRowsPerCubedWorker = 100'000;
constexpr size_t kMostAutomaticWorkers = 8;

// A batch is in flight from its pull until its push is applied. However long a net trains, it loses
// accuracy if too many rows are in flight together, and with raised rates all its units may die.
// psctl-performance(7) has the measurements.
constexpr double kMostRowsInFlight = 2048;
constexpr double kMostRowsInFlightWithPairs = 256;
constexpr size_t kMostScaledBatchesInFlight = 2;

constexpr size_t kWorkersPerServer = 3;
constexpr size_t kFirstPassParsers = 4;

// Fewer rows than this change no setting, so files with fewer bytes need not be sampled.
constexpr uint64_t kLeastRowsToScale = 200'000;

bool IsLeftOut(const Job& job, std::string_view section, std::string_view key) {
  const Value* table = job.written.Find(section);
  return table == nullptr || table->Find(key) == nullptr;
}

// Whether `owner` has that optimizer, with a learning rate of at most `rate`.
bool HasOptimizer(const Value& owner, std::string_view name, double rate) {
  const Value* optimizer = owner.Find("optimizer");
  if (optimizer == nullptr) return true;
  const Value* plugin = optimizer->Find("plugin");
  const Value* own_rate = optimizer->Find("learning_rate");
  return (plugin == nullptr || plugin->text == name) &&
         (own_rate == nullptr || own_rate->number <= rate);
}

bool HasStaleGradients(const Job& job) {
  return job.train.mode == TrainSpec::Mode::kAsync || job.train.mode == TrainSpec::Mode::kGeo;
}

// With `workers` in each trainer. A step in lockstep counts as one batch.
size_t BatchesInFlight(const Job& job, size_t workers) {
  if (!HasStaleGradients(job)) return 1;
  const size_t merged = job.train.mode == TrainSpec::Mode::kAsync ? job.train.push_every : 1;
  return job.cluster.trainers * workers * merged;
}

// Whether the learning rates may rise with the square root of the batch's size. That is the rule
// for adaptive optimizers, and has been measured only for the default ones. It costs accuracy in
// nets that add scalars straight to a logit, or that multiply vectors with each other.
bool MayScaleRates(const Job& job, size_t workers) {
  if (BatchesInFlight(job, workers) > kMostScaledBatchesInFlight) return false;
  const Block::Use use = UseOfRows(job.written);
  const auto suits_table = [](const Value& table) {
    return HasOptimizer(table, "rowwise_adagrad", 0.05) &&
           table.Find("scalar_optimizer") == nullptr;
  };
  const auto suits_phase = [](const Value& phase) { return HasOptimizer(phase, "adam", 0.001); };
  const auto decays = [](const TableSpec& table) { return table.weight_decay > 0; };
  return !use.adds_scalars && !use.pairs_vectors && !use.multiplies_slots &&
         std::ranges::none_of(job.tables, decays) &&
         std::ranges::all_of(job.resolved.Find("tables")->items, suits_table) &&
         std::ranges::all_of(job.resolved.Find("phases")->items, suits_phase);
}

size_t ChooseBatchSize(const Job& job, const InputSize& input, size_t workers) {
  const Schedule& schedule = job.train.schedule;
  // What an online job finds depends on when it starts, so its trainers might not agree on a size,
  // and a sync run might not repeat.
  if (job.online && !job.IsLoneAndAsync()) return 0;
  // Even a lone worker pulls its next batch's rows a step early, which harms a net that pairs them.
  if (HasStaleGradients(job) && UseOfRows(job.written).pairs_vectors) return 0;
  // A schedule counts steps, and so was written for one size of batch.
  if (schedule.warmup_steps > 0 || schedule.decay != Schedule::Decay::kNone) return 0;
  double rows =
      input.rows / (MayScaleRates(job, workers) ? kLeastScaledSteps : kLeastUnscaledSteps);
  const auto all_workers = static_cast<double>(job.cluster.trainers * workers);
  if (job.train.mode != TrainSpec::Mode::kAsync) rows /= all_workers;
  if (job.train.pass_rows) {
    rows =
        std::min(rows, static_cast<double>(*job.train.pass_rows) / kLeastStepsInPass / all_workers);
  }
  rows = std::min({rows, kMostRowsInFlight / static_cast<double>(BatchesInFlight(job, workers)),
                   kMostIdsInBatch / std::max(input.ids_per_row, 1.0), double{kLargestBatch}});
  return std::bit_floor(static_cast<size_t>(rows));
}

// In the other modes, the number of workers is part of the result, which must not depend on the
// machine. The trainers of a cluster must agree on it, and may be sharing a machine.
size_t ChooseWorkers(const Job& job, const InputSize& input, size_t cores) {
  if (!IsLeftOut(job, "train", "workers")) return job.train.workers;
  if (!job.IsLoneAndAsync() || job.train.device != TrainSpec::Device::kCpu) return 1;
  const auto batch_size = static_cast<double>(job.train.batch_size);
  double batches =
      (UseOfRows(job.written).pairs_vectors ? kMostRowsInFlightWithPairs : kMostRowsInFlight) /
      batch_size;
  if (job.train.rate_scale > 1) batches = std::min(batches, double{kMostScaledBatchesInFlight});
  double workers = std::min(std::cbrt(input.rows / kRowsPerCubedWorker),
                            batches / static_cast<double>(job.train.push_every));
  if (job.train.pass_rows) {
    workers = std::min(workers,
                       static_cast<double>(*job.train.pass_rows) / batch_size / kLeastStepsInPass);
  }
  // Batches halve as workers double, and a number in between would be slower than the one below.
  return std::bit_floor(
      std::clamp<size_t>(static_cast<size_t>(workers), 1, std::min(cores, kMostAutomaticWorkers)));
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

  const auto set_rate_scale = [job](double scale) {
    job->train.rate_scale = scale;
    job->resolved.Find("train")->Find("rate_scale")->number = scale;
  };
  const size_t workers = ChooseWorkers(*job, input, machine.cores);

  // A lone worker's result must not depend on the machine, so this limit does not.
  constexpr double kMostBatchBytes = 256 << 20;
  size_t batch_size = ChooseBatchSize(*job, input, workers);
  while (worker_bytes(batch_size) - worker_bytes(0) > kMostBatchBytes) batch_size /= 2;
  const auto small_size = static_cast<double>(job->train.batch_size);
  raise("train", "batch_size", batch_size, &job->train.batch_size);
  const double growth = static_cast<double>(job->train.batch_size) / small_size;
  if (IsLeftOut(*job, "train", "rate_scale")) {
    if (BatchesInFlight(*job, workers) > kMostScaledBatchesInFlight) {
      set_rate_scale(1);  // A resumed run may have had fewer workers.
    } else if (growth > 1 && MayScaleRates(*job, workers)) {
      set_rate_scale(std::round(10 * std::sqrt(growth)) / 10);
      raised.push_back(fmt::format("train.rate_scale = {}", job->train.rate_scale));
    }
  }

  // Most of the memory is for the tables.
  const double fitting =
      static_cast<double>(machine.memory_bytes) / 8 / worker_bytes(job->train.batch_size);
  raise("train", "workers", std::min(workers, static_cast<size_t>(fitting)), &job->train.workers);

  if (job->train.mode != TrainSpec::Mode::kCollective && job->cluster.IsAlone()) {
    const size_t busy = std::min(job->train.workers, machine.cores);
    raise("cluster", "servers", (busy + kWorkersPerServer - 1) / kWorkersPerServer,
          &job->cluster.servers);
  }
  // Nothing trains until the first pass has been parsed, and a pass that is shuffled is long.
  size_t parsers = (job->train.workers + 1) / 2;
  if (job->train.shuffle && input.rows >= kLeastRowsToScale) {
    parsers = std::max(parsers, kFirstPassParsers);
  }
  raise("train", "parsing_threads", std::min(parsers, machine.cores), &job->train.parsing_threads);
  return Join(raised, ", ");
}

Status ApplyAutomaticSettings(const ReaderEnv& env, Machine machine, Job* job) {
  PSCTL_ASSIGN(const InputSize input, EstimateInputSize(env, *job, kLeastRowsToScale));
  PSCTL_ASSIGN(const std::string raised, ChooseAutomaticSettings(input, machine, job));
  if (raised.empty() || input.rows < kLeastRowsToScale || env.logger == nullptr) return {};
  env.logger->Info(fmt::format("for this input and {} cores: {}", machine.cores, raised));
  return {};
}

}  // namespace psctl
