#include "engine/train/phase_runner.h"

#include "engine/base/packing.h"
#include "engine/checkpoint/stored_features.h"
#include "engine/input/pass_reader.h"
#include "engine/train/early_stopping.h"
#include "engine/train/pass_cut.h"
#include "engine/train/pass_feed.h"

namespace psctl {
namespace {

constexpr PassLimit kEvalPass = {100'000, size_t{128} << 20};

}  // namespace

PhaseRun::Observer PhaseRunner::NewObserver(const PhaseRun& phase_run,
                                            MetricsCollector* collector) {
  const bool training = phase_run.kind == PhaseRun::Kind::kTrain;
  // Unknown ids are counted in the second half of a pass, which best predicts what the finished
  // model will know.
  const size_t batches = phase_run.pass.total() / job_.train.batch_size;
  constexpr size_t kRowsToCount = 4096;
  const size_t counted = std::clamp<size_t>(kRowsToCount / job_.train.batch_size, 4, 32);
  const auto counts_ids = [=, this](const Step& step) {
    const size_t batch = step.first_of_all / job_.train.batch_size;
    return !training || (phase_run.phase == job_.served_phase && batch >= batches / 2 &&
                         batch % (batches / (2 * counted) + 1) == 0);
  };
  return [=, this](const Step& step, std::span<const float> logits) {
    collector->Keep(step.first_row, logits);
    if (counts_ids(step)) {
      IdCounts ids;
      CountUnknownIds(job_, step, &ids);
      collector->AddIds(ids);
    }
    environment_.status.NoteProgress();
    if (!training) return environment_.CheckNotStopped();
    bar_.Add(step.batch, logits);
    return Status();
  };
}

Status PhaseRunner::Evaluate(const Pass& pass, MetricsCollector* collector) {
  Lookahead lookahead(job_, pass, nullptr);
  PhaseRun phase_run = {PhaseRun::Kind::kEvaluate, job_.served_phase, pass};
  phase_run.observer = NewObserver(phase_run, collector);
  phase_run.lookahead = &lookahead;
  collector->Begin(pass);
  WorkerPool::Progress progress = worker_pool_.NewProgress();
  PSCTL_TRY(worker_pool_.Run(phase_run, &progress));
  progress.AddMetricsTo(collector->metrics());
  return collector->End(pass);
}

// Moves `*started` back by the time that the phase had taken before it was resumed.
Status PhaseRunner::TrainWithCuts(const PhaseRun& phase_run, const Training& training,
                                  MetricsCollector* collector, double* started) {
  collector->Begin(phase_run.pass);
  WorkerPool::Progress progress = worker_pool_.NewProgress();
  if (std::string_view rest = training.resumed; !rest.empty()) {
    double seconds = 0;
    PSCTL_TRY(Unpack(&rest, &seconds));
    PSCTL_TRY(progress.UnpackFrom(&rest));
    PSCTL_TRY(collector->UnpackFrom(&rest));
    *started -= seconds;
  }
  for (;;) {
    std::optional<uint64_t> steps;
    PSCTL_TRY(worker_pool_.Run(phase_run, &progress, [&](TurnCounter* turns) -> Status {
      PSCTL_ASSIGN(steps,
                   AwaitEndOrCut(*groups_.main, job_.train.InStep(), training.wants_cut, turns));
      return {};
    }));
    if (!steps) break;
    std::string own;
    Pack(&own, environment_.clock.Now() - *started);
    progress.PackInto(&own);
    collector->PackInto(&own);
    PSCTL_ASSIGN(const Group::Messages trainers, groups_.main->Gather(std::move(own)));
    proto::Cut cut;
    cut.set_phase(static_cast<uint32_t>(phase_run.phase));
    cut.set_steps(phase_run.phase * phase_run.steps + *steps);
    cut.mutable_trainers()->Assign(trainers.begin(), trainers.end());
    PSCTL_TRY(training.save_cut(std::move(cut)));
  }
  progress.AddMetricsTo(collector->metrics());
  return collector->End(phase_run.pass);
}

Result<std::vector<Report>> PhaseRunner::Finish(MetricsCollector* collector, const Report& common,
                                                double started) {
  PSCTL_ASSIGN(std::vector<Report> reports, collector->Finish(common));
  // Stop the clock after the gather, when all trainers have finished.
  const double seconds = environment_.clock.Now() - started;
  for (Report& report : reports) report.seconds = seconds;
  return reports;
}

Result<std::vector<Report>> PhaseRunner::Train(const Pass& pass, const Training& training) {
  const size_t phase = training.phase;
  const proto::Manifest& done = training.done;
  double started = environment_.clock.Now();
  Report report;
  report.phase = job_.phases[phase].name;
  report.pass = done.passes() + 1;
  report.epoch = pass.end().epoch + 1;
  if (job_.online) report.time_split = TimeSplitName(pass.end().period.begin);
  if (job_.train.plateau) report.plateau_scale = PlateauScale(job_, done);
  MetricsCollector collector(
      environment_.files, job_, *groups_.main,
      job_.dump.train ? DumpPath(run_, "train-" + report.phase, report.pass) : "", done.examples());
  bar_.Begin(phase, report.pass, pass.size(), training.from, training.to);
  // Every phase takes the same number of steps.
  PhaseRun phase_run = {PhaseRun::Kind::kTrain,
                        phase,
                        pass,
                        done.steps() + phase * CountSteps(pass),
                        done.steps() / job_.phases.size(),
                        done.origin().steps(),
                        done.days(),
                        CountSteps(pass),
                        job_.train.rate_scale * PlateauScale(job_, done)};
  Lookahead lookahead(job_, pass, training.following);
  phase_run.observer = NewObserver(phase_run, &collector);
  phase_run.lookahead = &lookahead;
  PSCTL_TRY(TrainWithCuts(phase_run, training, &collector, &started));
  return Finish(&collector, report, started);
}

Result<PassProfile> PhaseRunner::Profile(const Pass& pass, size_t rows) {
  PassProfiler profiler(job_, pass);
  PhaseRun phase_run = {PhaseRun::Kind::kScore, job_.served_phase, pass};
  phase_run.stride = std::max<size_t>(pass.total() / rows, 1);
  phase_run.observer = [&](const Step& step, std::span<const float> /*logits*/) {
    profiler.Add(step);
    environment_.status.NoteProgress();
    return Status();
  };
  WorkerPool::Progress progress = worker_pool_.NewProgress();
  PSCTL_TRY(worker_pool_.Run(phase_run, &progress));
  std::vector<HeadMetrics> metrics(job_.heads.size());
  progress.AddMetricsTo(&metrics);
  PSCTL_TRY(GatherMetrics(*groups_.main, &metrics));
  PSCTL_ASSIGN(PassProfile profile, profiler.Finish(*groups_.main));
  for (size_t i = 0; i < metrics.size(); ++i) {
    const Head& head = job_.heads[i];
    const bool is_conditional = head.given && head.IsNumeric();
    profile.scores.push_back(
        (is_conditional ? metrics[i].conditional : metrics[i].all).Compute(head));
  }
  return profile;
}

Result<std::vector<Report>> PhaseRunner::Evaluate(const proto::Manifest& done) {
  environment_.status.Begin(TrainerStatus::Activity::kEvaluating);
  std::vector<Report> reports;
  if (const std::optional<Holdout>& holdout = plan_.holdout) {
    const auto first_file = plan_.train.begin() + static_cast<ptrdiff_t>(holdout->first_file());
    PSCTL_ASSIGN(reports, Evaluate(done, {plan_.eval.empty() ? Report::Event::kEval
                                                             : Report::Event::kValidation,
                                          "data.validation",
                                          {first_file, plan_.train.end()},
                                          holdout->HeldOutRows()}));
  }
  if (!plan_.eval.empty()) {
    // A job that runs for weeks may be given fresh files between two evaluations.
    std::vector<DataFile> files = plan_.eval;
    for (DataFile& file : files) file.modified = 0;
    PSCTL_ASSIGN(const auto more,
                 Evaluate(done, {Report::Event::kEval, "data.eval", files, nullptr}));
    reports.insert(reports.end(), more.begin(), more.end());
  }
  evaluated_ = true;
  return reports;
}

Result<std::vector<Report>> PhaseRunner::Evaluate(const proto::Manifest& done,
                                                  const EvaluationRows& rows) {
  const double started = environment_.clock.Now();
  ReaderEnv env = environment_.reader_env();
  if (evaluated_) env.logger = nullptr;
  PassReader reader(env, job_, rows.files,
                    {.wanted = rows.wanted, .threads = job_.train.parsing_threads});
  PassFeed feed(reader, job_, *groups_.evaluation_rows);
  DataProfile own(job_, DataProfile::Detail::kCoverage);
  MetricsCollector collector(environment_.files, job_, *groups_.main,
                             job_.dump.eval && rows.event == Report::Event::kEval
                                 ? DumpPath(run_, "eval", done.passes())
                                 : "",
                             0);
  for (feed.Start(kEvalPass);;) {
    PSCTL_ASSIGN(const Pass* pass, feed.Wait());
    if (pass->total() == 0) break;
    feed.Start(kEvalPass);
    if (own.rows() == 0 || !own.CheckHasLabels().ok()) own.Add(*pass);
    PSCTL_TRY(Evaluate(*pass, &collector));
  }
  PSCTL_ASSIGN(const DataProfile data_profile, own.OfAll(*groups_.main));
  if (data_profile.rows() == 0 && rows.wanted) {
    return BadData("data.validation: that share of the training rows is not even one row");
  }
  if (data_profile.rows() == 0) return BadData("{}: the files hold no rows", job_.data.eval.place);
  PSCTL_TRY(data_profile.CheckHasLabels().At(rows.setting));
  Report report;
  report.event = rows.event;
  report.phase = job_.phases[job_.served_phase].name;
  report.pass = done.passes();
  report.epoch = done.position().epoch() + 1;
  PSCTL_ASSIGN(std::vector<Report> reports, Finish(&collector, report, started));
  if (evaluated_ || reports.empty()) return reports;
  std::vector<std::string> warnings = data_profile.Warnings();
  const auto unknown =
      WarnOfUnknownIds(job_, reports[0].ids, SharesInTraining(job_, done.unknown_ids()));
  if (unknown) warnings.push_back(*unknown);
  for (const std::string& warning : warnings) {
    environment_.logger.Warning(fmt::format("{}: {}", rows.setting, warning));
  }
  return reports;
}

}  // namespace psctl
