// [train], [metrics] and [dump]: how a run goes, and what it reports.
#include "engine/base/text.h"
#include "engine/job/readers.h"

namespace psctl {
namespace {

constexpr int64_t kMaxWorkers = 1024;
constexpr int64_t kMaxBatchRows = 1 << 20;
constexpr const char* kNoEval = "there is nothing to evaluate without data.eval or data.validation";

Schedule ReadSchedule(Section& section) {
  Schedule schedule;
  schedule.warmup_steps = section.Integer("warmup_steps", 0, 0, INT64_MAX);
  schedule.decay =
      section.Choice<Schedule::Decay>("decay", "none", {"none", "linear", "cosine", "exponential"});
  const bool decays = schedule.decay != Schedule::Decay::kNone;
  schedule.cooldown = section.Number("cooldown", decays ? 0 : 0.2, 0, 1);
  if (!decays) {
    for (const char* key : {"decay_steps", "decay_to"}) section.Refuse(key, "set train.decay too");
    return schedule;
  }
  if (!section.Has("decay_steps")) {
    section.Fail("decay", "say how long it takes in train.decay_steps");
  }
  schedule.decay_steps = section.OptionalInteger("decay_steps", 1, INT64_MAX).value_or(1);
  const double least = schedule.decay == Schedule::Decay::kExponential ? 1e-9 : 0;
  schedule.decay_to = section.Number("decay_to", 0.1, least, 1);
  return schedule;
}

void ReadPacing(Section& section, TrainSpec* train) {
  constexpr int64_t kMaxPushEvery = 4096;
  if (train->InStep()) {
    for (const char* key : {"max_staleness", "push_every"}) {
      section.Refuse(key, "in sync and collective mode, all workers push in every step");
    }
    return;
  }
  train->max_staleness = section.Integer("max_staleness", 8, 0, kMaxCount);
  train->push_every =
      section.Integer("push_every", train->mode == TrainSpec::Mode::kGeo ? 4 : 1, 1, kMaxPushEvery);
}

void ReadDevice(Section& section, TrainSpec* train) {
  train->device = section.Choice<TrainSpec::Device>("device", "cpu", {"cpu", "cuda"});
  train->device_place = section.Place("device");
  const bool gpu = train->device == TrainSpec::Device::kCuda;
  train->precision =
      section.Choice<Precision>("precision", gpu ? "tf32" : "fp32", {"fp32", "tf32", "bf16"});
  train->precision_place = section.Place("precision");
  if (!gpu && train->precision == Precision::kTf32) {
    section.Fail("precision", "this needs train.device = \"cuda\"");
  }
  // Communicators that share a GPU can deadlock.
  if (gpu && train->mode == TrainSpec::Mode::kCollective && train->workers > 1) {
    section.Fail("workers", "in collective mode on GPUs, a rank is one worker on one GPU");
  }
}

// The first is the default.
std::vector<StopMetric> StopMetricsOf(const Head& head) {
  using enum StopMetric;
  if (head.task == Head::Task::kBinary) return {kAuc, kLogloss, kNe, kRmse, kMae, kNdcg, kHitRate};
  if (head.task == Head::Task::kSoft) return {kLogloss, kAuc, kNe, kRmse, kMae, kNdcg, kHitRate};
  if (head.task == Head::Task::kRegression) return {kRmse, kMae, kLoss, kNdcg, kHitRate};
  return {kLoss, kRmse, kMae, kNdcg, kHitRate};
}

void ReadStopMetric(Section& section, Job* job) {
  const std::vector<StopMetric> metrics = StopMetricsOf(job->heads[0]);
  job->train.stop_metric = metrics[0];
  if (!job->train.patience && !job->train.plateau) {
    return section.Refuse("stop_metric", "set train.patience or train.plateau too");
  }
  std::vector<std::string> names;
  names.reserve(metrics.size());
  for (const StopMetric metric : metrics) {
    names.emplace_back(kStopMetricNames.at(static_cast<size_t>(metric)));
  }
  job->train.stop_metric = metrics[section.Choice<size_t>("stop_metric", names[0], names)];
}

void ReadPlateau(Section& section, TrainSpec* train) {
  const std::optional<uint64_t> patience = section.OptionalInteger("plateau", 1, kMaxCount);
  if (!patience) return section.Refuse("plateau_factor", "set train.plateau too");
  train->plateau = {*patience, section.Number("plateau_factor", 0.1, 1e-3, 0.99)};
  if (train->patience.value_or(UINT64_MAX) <= *patience) {
    section.Fail("plateau",
                 "this must be below train.patience, or training ends before rates fall");
  }
}

void ReadEvaluation(Section& section, Job* job) {
  TrainSpec& train = job->train;
  if (!job->Evaluates()) {
    for (const char* key : {"patience", "plateau", "eval_every_passes"}) {
      section.Refuse(key, kNoEval);
    }
  }
  train.patience = section.OptionalInteger("patience", 1, kMaxCount);
  ReadPlateau(section, &train);
  ReadStopMetric(section, job);
  train.eval_every_passes = section.OptionalInteger("eval_every_passes", 1, kMaxCount);
  // With data.validation, the default is to evaluate only at the end of an epoch, because finding
  // the held-out rows means reading the training files again.
  if (train.patience && !train.eval_every_passes && !job->data.validation) {
    train.eval_every_passes = 1;
  }
}

std::vector<size_t> ReadTexts(Section& section, std::string_view key, Job* job) {
  std::vector<size_t> texts;
  for (const std::string& column : ReadColumns(section, key)) {
    if (section.ok()) texts.push_back(AddText(section, key, column, job));
  }
  return texts;
}

}  // namespace

void ReadTrain(Section& section, Job* job) {
  TrainSpec& train = job->train;
  train.mode =
      section.Choice<TrainSpec::Mode>("mode", "async", {"async", "sync", "geo", "collective"});
  ReadPacing(section, &train);
  // `psctl train` may raise the defaults of these three, once it has seen the input and the
  // machine.
  train.workers = section.Integer("workers", 1, 1, kMaxWorkers);
  train.parsing_threads = section.Integer("parsing_threads", 1, 1, kMaxWorkers);
  train.batch_size = section.Integer("batch_size", 128, 1, kMaxBatchRows);
  train.rate_scale = section.Number("rate_scale", 1, 1e-6, 1e3);
  train.epochs = section.Integer("epochs", 1, 1, kMaxCount);
  train.shuffle = section.Boolean("shuffle", true);
  if (const std::optional<std::string> column = section.OptionalString("shuffle_by")) {
    train.shuffle_by = AddText(section, "shuffle_by", *column, job);
  }
  ReadDevice(section, &train);
  train.pass_rows = section.OptionalInteger("pass_rows", 1, TrainSpec::kMaxPassRows);
  train.max_passes = section.OptionalInteger("max_passes", 1, INT64_MAX);
  train.passes_per_day = section.OptionalInteger("passes_per_day", 1, kMaxCount);
  train.schedule = ReadSchedule(section);
  train.calibrate = section.Boolean("calibrate", true);
  train.check_labels = section.Boolean("check_labels", true);
  ReadEvaluation(section, job);
  train.init_from = section.OptionalPath("init_from");
  if (train.init_from) train.init_from_place = section.Place("init_from");
}

void ReadPhaseChoices(Section& train, Job* job) {
  std::vector<std::string> names;
  for (const Phase& phase : job->phases) names.push_back(phase.name);
  job->served_phase = train.Choice<size_t>("served_phase", names[0], names);

  for (const TableSpec& table : job->tables) {
    if (job->train.mode != TrainSpec::Mode::kGeo || table.accessor == nullptr ||
        table.accessor->functions().add_differences != nullptr) {
      continue;
    }
    train.Fail("mode",
               fmt::format("geo needs add_differences, which the accessor of table \"{}\" lacks",
                           table.name));
  }

  job->train.allow_label_leak = train.Boolean("allow_label_leak", false);
  for (const Phase& phase : job->phases) {
    if (phase.counts && job->train.epochs > 1 && !job->train.allow_label_leak) {
      train.Fail("epochs",
                 fmt::format("in a second epoch the counts that phase \"{}\" reads would hold its "
                             "own labels; use one epoch, or set train.allow_label_leak = true",
                             phase.name));
    }
  }
}

void ReadMetrics(Section section, Job* job) {
  if (const std::optional<std::string> column = section.OptionalString("user")) {
    job->metrics.user = AddText(section, "user", *column, job);
    job->metrics.top_k = section.Integer("top_k", MetricsSpec::kDefaultTopK, 1, kMaxCount);
  } else {
    section.Refuse("top_k", "set metrics.user too");
  }
  job->metrics.slices = ReadTexts(section, "slice_by", job);
  job->metrics.tensorboard = section.Boolean("tensorboard", true);
  job->metrics.stall_seconds = section.Number("stall_seconds", 300, 0.01, 1e9);
  section.Finish();
}

void ReadDump(Section section, Job* job) {
  DumpSpec& dump = job->dump;
  dump.train = section.Boolean("train", false);
  dump.eval = section.Boolean("eval", false);
  if (dump.eval && !job->Evaluates()) section.Fail("eval", kNoEval);
  if (dump.train || dump.eval) {
    dump.fields = ReadTexts(section, "fields", job);
    dump.one_in = section.Integer("one_in", 1, 1, kMaxCount);
  } else {
    for (const char* key : {"fields", "one_in"}) {
      section.Refuse(key, "set dump.train or dump.eval too");
    }
  }
  section.Finish();
}

}  // namespace psctl
