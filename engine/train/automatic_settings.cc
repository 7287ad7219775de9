#include "engine/train/automatic_settings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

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
constexpr size_t kSmallBatch = 128;
constexpr size_t kLargestBatch = 1024;
constexpr double kMostIdsInBatch = 1 << 17;

// Each further worker makes every gradient a step staler. To be about as accurate as one, N workers
// need N^3 times this many rows.
constexpr double kRowsPerCubedWorker = 100'000;
constexpr size_t kMostAutomaticWorkers = 8;

// A batch is in flight from its pull until its push is applied. However long a net trains, it loses
// accuracy if too many rows are in flight together, and with raised rates all its units may die.
// psctl-performance(7) has the measurements.
constexpr size_t kMostRowsInFlight = 2048;
constexpr size_t kMostRowsInFlightWithPairs = 256;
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

// Returns the largest batch that stale gradients allow.
size_t LimitBatchSize(const Job& job, size_t workers) {
  if (!HasStaleGradients(job)) return SIZE_MAX;
  // Even a lone worker pulls its next batch's rows a step early, which harms a net that pairs them.
  if (UseOfRows(job.written).pairs_vectors) return kSmallBatch;
  return std::max(kSmallBatch, std::bit_floor(kMostRowsInFlight / BatchesInFlight(job, workers)));
}

size_t ChooseBatchSize(const Job& job, const InputSize& input, size_t workers) {
  const Schedule& schedule = job.train.schedule;
  // What an online job finds depends on when it starts, so its trainers might not agree on a size,
  // and a sync run might not repeat.
  if (job.online && !job.IsLoneAndAsync()) return kSmallBatch;
  // A schedule counts steps, and so was written for one size of batch.
  if (schedule.warmup_steps > 0 || schedule.decay != Schedule::Decay::kNone) return kSmallBatch;
  const bool is_scaled = MayScaleRates(job, workers) &&
                         (IsLeftOut(job, "train", "rate_scale") || job.train.rate_scale > 1);
  double rows = input.rows / (is_scaled ? kLeastScaledSteps : kLeastUnscaledSteps);
  const auto all_workers = static_cast<double>(job.cluster.trainers * workers);
  if (job.train.mode != TrainSpec::Mode::kAsync) rows /= all_workers;
  if (job.train.pass_rows) {
    rows =
        std::min(rows, static_cast<double>(*job.train.pass_rows) / kLeastStepsInPass / all_workers);
  }
  rows =
      std::min({rows, kMostIdsInBatch / std::max(input.ids_per_row, 1.0), double{kLargestBatch}});
  return std::max(kSmallBatch, std::bit_floor(static_cast<size_t>(rows)));
}

// REQUIRES: job.train.batch_size is final.
double ChooseRateScale(const Job& job, size_t workers, const TrainSpec* saved) {
  if (!IsLeftOut(job, "train", "rate_scale")) return job.train.rate_scale;
  if (!MayScaleRates(job, workers)) return 1;
  if (saved != nullptr) {
    return saved->batch_size == job.train.batch_size ? std::max(saved->rate_scale, 1.0) : 1;
  }
  if (!IsLeftOut(job, "train", "batch_size")) return 1;
  return std::round(10 * std::sqrt(static_cast<double>(job.train.batch_size) / kSmallBatch)) / 10;
}

// In the other modes, the number of workers is part of the result, which must not depend on the
// machine. The trainers of a cluster must agree on it, and may be sharing a machine.
size_t ChooseWorkers(const Job& job, const InputSize& input, size_t cores) {
  if (!IsLeftOut(job, "train", "workers")) return job.train.workers;
  if (!job.IsLoneAndAsync() || job.train.device != TrainSpec::Device::kCpu) return 1;
  const size_t most_rows =
      UseOfRows(job.written).pairs_vectors ? kMostRowsInFlightWithPairs : kMostRowsInFlight;
  size_t batches = most_rows / job.train.batch_size;
  if (job.train.rate_scale > 1) batches = std::min(batches, kMostScaledBatchesInFlight);
  double workers =
      std::min(std::cbrt(input.rows / kRowsPerCubedWorker),
               static_cast<double>(batches) / static_cast<double>(job.train.push_every));
  if (job.train.pass_rows) {
    workers = std::min(workers, static_cast<double>(*job.train.pass_rows) /
                                    static_cast<double>(job.train.batch_size) / kLeastStepsInPass);
  }
  // Batches halve as workers double, and a number in between would be slower than the one below.
  return std::bit_floor(
      std::clamp<size_t>(static_cast<size_t>(workers), 1, std::min(cores, kMostAutomaticWorkers)));
}

}  // namespace

Result<std::string> ChooseAutomaticSettings(const InputSize& input, Machine machine,
                                            const TrainSpec* saved, Job* job) {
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
  std::vector<std::string> changed;
  const auto choose = [&](const char* section, const char* key, size_t to, size_t* setting) {
    if (!IsLeftOut(*job, section, key)) return;
    *setting = std::max<size_t>(to, 1);
    Value& value = *job->resolved.Find(section)->Find(key);
    if (std::cmp_equal(value.integer, *setting)) return;
    value.integer = static_cast<int64_t>(*setting);
    changed.push_back(fmt::format("{}.{} = {}", section, key, *setting));
  };

  // A resumed run gets the workers that suit its batches, and a new run the batches that suit its
  // workers.
  if (saved != nullptr) {
    if (IsLeftOut(*job, "train", "batch_size")) job->train.batch_size = saved->batch_size;
    job->train.rate_scale = ChooseRateScale(*job, 1, saved);
  }
  const size_t workers = ChooseWorkers(*job, input, machine.cores);
  size_t batch_size = job->train.batch_size;
  if (saved == nullptr) {
    // A lone worker's result must not depend on the machine, so this limit does not.
    constexpr double kMostBatchBytes = 256 << 20;
    batch_size = ChooseBatchSize(*job, input, workers);
    while (batch_size > kSmallBatch &&
           worker_bytes(batch_size) - worker_bytes(0) > kMostBatchBytes) {
      batch_size /= 2;
    }
  }
  choose("train", "batch_size", std::min(batch_size, LimitBatchSize(*job, workers)),
         &job->train.batch_size);
  job->train.rate_scale = ChooseRateScale(*job, workers, saved);
  if (Value& scale = *job->resolved.Find("train")->Find("rate_scale");
      scale.number != job->train.rate_scale) {
    scale.number = job->train.rate_scale;
    changed.push_back(fmt::format("train.rate_scale = {}", scale.number));
  }

  // Most of the memory is for the tables.
  const double fitting =
      static_cast<double>(machine.memory_bytes) / 8 / worker_bytes(job->train.batch_size);
  choose("train", "workers", std::min(workers, static_cast<size_t>(fitting)), &job->train.workers);

  if (job->train.mode != TrainSpec::Mode::kCollective && job->cluster.IsAlone()) {
    const size_t busy = std::min(job->train.workers, machine.cores);
    choose("cluster", "servers", (busy + kWorkersPerServer - 1) / kWorkersPerServer,
           &job->cluster.servers);
  }
  // Nothing trains until the first pass has been parsed, and a pass that is shuffled is long.
  size_t parsers = (job->train.workers + 1) / 2;
  if (job->train.shuffle && input.rows >= kLeastRowsToScale) {
    parsers = std::max(parsers, kFirstPassParsers);
  }
  choose("train", "parsing_threads", std::min(parsers, machine.cores), &job->train.parsing_threads);
  return Join(changed, ", ");
}

Status ApplyAutomaticSettings(const ReaderEnv& env, Machine machine, const TrainSpec* saved,
                              Job* job) {
  PSCTL_ASSIGN(InputSize input, EstimateInputSize(env, *job, kLeastRowsToScale));
  if (job->data.validation) input.rows *= 1 - job->data.validation->share;
  PSCTL_ASSIGN(const std::string changed, ChooseAutomaticSettings(input, machine, saved, job));
  if (env.logger == nullptr) return {};
  const TrainSpec& train = job->train;
  if (!changed.empty() && input.rows >= kLeastRowsToScale) {
    env.logger->Info("for this input and machine: " + changed);
  }
  if (saved != nullptr &&
      ((IsLeftOut(*job, "train", "batch_size") && saved->batch_size != train.batch_size) ||
       (IsLeftOut(*job, "train", "rate_scale") && saved->rate_scale != train.rate_scale))) {
    env.logger->Info(
        fmt::format("train.batch_size is now {} and train.rate_scale {}; they were {} and {}",
                    train.batch_size, train.rate_scale, saved->batch_size, saved->rate_scale));
  }
  const size_t batches = BatchesInFlight(*job, train.workers);
  if (train.rate_scale > 1 && batches > kMostScaledBatchesInFlight) {
    env.logger->Warning(fmt::format(
        "train.rate_scale = {} with {} batches in flight may leave a net that predicts a constant; "
        "remove it and train.batch_size, or use fewer workers or sync mode",
        train.rate_scale, batches));
  }
  return {};
}

}  // namespace psctl
