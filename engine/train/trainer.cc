#include "engine/train/trainer.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/train/crew.h"
#include "engine/train/pass_feed.h"
#include "engine/train/progress_bar.h"
#include "engine/train/recovery.h"

namespace psctl {
namespace {

// Without checkpoint.every_passes, training runs this many times as long as the last save took
// before it saves again.
constexpr double kTrainingPerSave = 20;

constexpr PassLimit kEvalPass = {100'000, size_t{128} << 20};

bool IsMultiple(uint64_t passes, std::optional<uint64_t> every) {
  return every.value_or(0) > 0 && passes % *every == 0;
}

// The loop over passes and phases.
class Trainer {
 public:
  Trainer(const Environment& environment, const Job& job, const Plan& plan, RunDirectory& run)
      : environment_(environment),
        job_(job),
        plan_(plan),
        run_(run),
        reader_(environment.files, job, Purpose::kTraining, plan.train, job.train.epochs),
        feed_(reader_, job),
        bar_(environment.logger, environment.clock, job),
        manifest_(NewManifest(job, plan.shapes)) {}

  Result<TrainSummary> Run(bool restart) {
    PSCTL_TRY(Start(restart));
    const Status status = TrainAllPasses();
    if (status.code() == Status::Code::kStopped) {
      return Stopped("stopped; the same command resumes from {}", summary_.checkpoint);
    }
    PSCTL_TRY(status);
    summary_.passes = manifest_.passes();
    summary_.examples = manifest_.examples();
    return summary_;
  }

 private:
  Status Start(bool restart) {
    PSCTL_ASSIGN(start_, restart ? StartAfresh(environment_, job_, plan_)
                                 : Recover(environment_, job_, plan_, run_, reader_));
    PSCTL_ASSIGN(crew_, Crew::Connect(start_.servers->cluster(), job_, plan_.shapes));
    if (start_.checkpoint) Adopt(*start_.checkpoint);
    fraction_ = Fraction(reader_.progress());
    StartReading(manifest_.passes() + 1, manifest_.examples());
    if (!start_.checkpoint) {
      // Data that is wrong from the start must not cost the run that is there.
      if (restart) PSCTL_TRY(NextPass().status());
      PSCTL_TRY(run_.Clear());
    }
    PSCTL_TRY(OpenLog(MetricsLog::LastEvaluation::kKeep));
    if (start_.checkpoint) return {};
    PSCTL_TRY(run_.WriteJob(job_));
    return Save();  // So that a run has a checkpoint whenever it is stopped.
  }

  void Adopt(const Checkpoint& checkpoint) {
    const proto::Manifest& saved = checkpoint.manifest;
    manifest_.set_passes(saved.passes());
    manifest_.set_examples(saved.examples());
    manifest_.set_steps(saved.steps());
    manifest_.set_days(saved.days());
    *manifest_.mutable_position() = saved.position();
    saved_passes_ = saved.passes();
    summary_.checkpoint = checkpoint.directory;
    environment_.logger.Info("resuming from " + checkpoint.directory);
  }

  Status OpenLog(MetricsLog::LastEvaluation last) {
    PSCTL_ASSIGN(
        log_, MetricsLog::Open(environment_.files, run_.metrics_path(), manifest_.passes(), last));
    return {};
  }

  bool WantsPass(uint64_t number) const { return number <= job_.train.max_passes.value_or(number); }

  void StartReading(uint64_t number, uint64_t examples_before) {
    if (!WantsPass(number)) return;
    feed_.Start(
        TrainingPassLimit(job_, examples_before),
        job_.train.shuffle ? std::optional(PassFeed::Shuffle{job_.seed, number}) : std::nullopt,
        environment_.stop);
  }

  // Null at the end of training.
  Result<const Pass*> NextPass() {
    if (!WantsPass(manifest_.passes() + 1)) return static_cast<const Pass*>(nullptr);
    PSCTL_ASSIGN(const Pass* pass, feed_.Wait());
    if (pass->size() > 0) return pass;
    if (manifest_.passes() == 0)
      return BadData("{}: the files hold no rows", job_.data.train.place);
    return static_cast<const Pass*>(nullptr);
  }

  // Each turn begins at a drained boundary, where a checkpoint may be cut.
  Status TrainAllPasses() {
    for (;;) {
      auto next = NextPass();
      const bool stop = environment_.stop;
      const bool last = next.ok() && *next == nullptr;
      // Before a bad row or a stop ends the run, the passes that are complete are kept.
      if (!next.ok() || stop || last || IsSaveDue()) PSCTL_TRY(Save());
      const bool evaluate = manifest_.passes() > 0 && !plan_.eval.empty() &&
                            (last || IsMultiple(manifest_.passes(), job_.train.eval_every_passes));
      PSCTL_TRY(next.status());
      if (last) WarnAtEnd();
      if (evaluate) PSCTL_TRY(Evaluate());
      if (last) return log_->Sync();
      PSCTL_TRY(CheckNotStopped());
      PSCTL_TRY(TrainPass(**next));
    }
  }

  Status CheckNotStopped() const { return environment_.stop ? Stopped("stopped") : Status(); }

  // How much of the run is done once that much of the input has been read.
  double Fraction(double of_input, uint64_t passes_ahead = 0) const {
    if (!job_.train.max_passes) return of_input;
    return std::max(of_input, static_cast<double>(manifest_.passes() + passes_ahead) /
                                  static_cast<double>(*job_.train.max_passes));
  }

  Status TrainPass(const Pass& pass) {
    const uint64_t number = manifest_.passes() + 1;
    // Only now, so that the file always describes a job that has trained here.
    if (!std::exchange(trained_, true) && start_.checkpoint) PSCTL_TRY(run_.WriteJob(job_));
    StartReading(number + 1, manifest_.examples() + pass.size());
    const double from = std::exchange(fraction_, Fraction(pass.progress(), 1));
    const auto observer = [this](const Rows& batch, std::span<const float> logits) {
      bar_.Add(batch, logits);
      return CheckNotStopped();
    };
    for (size_t phase = 0; phase < job_.phases.size(); ++phase) {
      const double started = environment_.clock.Now();
      std::vector<Metrics> metrics(job_.phases[phase].heads.size());
      bar_.Begin(phase, number, pass.size(), from, fraction_);
      PSCTL_TRY(
          crew_->Run({Sweep::Kind::kTrain, phase, pass, manifest_.steps(), observer}, &metrics));
      manifest_.set_steps(manifest_.steps() + crew_->CountSteps(pass.size()));
      PSCTL_TRY(Record(Report::Event::kTrain, phase, number, pass.end().epoch, metrics, started)
                    .status());
    }
    if (IsMultiple(number, job_.train.passes_per_day)) {
      PSCTL_TRY(start_.director->EndDay(manifest_.steps()));
      manifest_.set_days(manifest_.days() + 1);
    }
    manifest_.set_passes(number);
    manifest_.set_examples(manifest_.examples() + pass.size());
    *manifest_.mutable_position() = StorePosition(pass.end(), plan_.train);
    return {};
  }

  Status Evaluate() {
    const double started = environment_.clock.Now();
    const size_t phase = job_.served_phase;
    PassReader reader(environment_.files, job_, Purpose::kTraining, plan_.eval);
    PassFeed feed(reader, job_);
    std::vector<Metrics> metrics(job_.phases[phase].heads.size());
    const auto observer = [this](const Rows&, std::span<const float>) { return CheckNotStopped(); };
    for (feed.Start(kEvalPass, std::nullopt, environment_.stop);;) {
      PSCTL_ASSIGN(const Pass* pass, feed.Wait());
      if (pass->size() == 0) break;
      feed.Start(kEvalPass, std::nullopt, environment_.stop);
      PSCTL_TRY(crew_->Run({Sweep::Kind::kEvaluate, phase, *pass, 0, observer}, &metrics));
    }
    if (metrics[0].examples() == 0)
      return BadData("{}: the files hold no rows", job_.data.eval.place);
    // An earlier process may have evaluated this pass already.
    if (!trained_) PSCTL_TRY(OpenLog(MetricsLog::LastEvaluation::kDrop));
    PSCTL_ASSIGN(summary_.evaluation, Record(Report::Event::kEval, phase, manifest_.passes(),
                                             manifest_.position().epoch(), metrics, started));
    return {};
  }

  Result<std::vector<Report>> Record(Report::Event event, size_t phase, uint64_t pass,
                                     uint64_t epoch, const std::vector<Metrics>& metrics,
                                     double started) {
    const double seconds = environment_.clock.Now() - started;
    const Phase& spec = job_.phases[phase];
    std::vector<Report> reports;
    for (size_t head = 0; head < metrics.size(); ++head) {
      const Report& report =
          reports.emplace_back(Report{event, spec.name, spec.heads[head].name, pass, epoch + 1,
                                      metrics[head].Compute(), seconds});
      PSCTL_TRY(log_->Add(report));
      environment_.logger.Info(fmt::format("pass {} {}: {}  {:.2f} s", pass,
                                           event == Report::Event::kEval ? "eval" : spec.name,
                                           FormatScores(report.scores), seconds));
    }
    return reports;
  }

  bool IsSaveDue() const {
    if (job_.checkpoint.every_passes) {
      return IsMultiple(manifest_.passes(), job_.checkpoint.every_passes);
    }
    return environment_.clock.Now() >= next_save_time_;
  }

  Status Save() {
    if (saved_passes_ == manifest_.passes()) return {};
    const double started = environment_.clock.Now();
    PSCTL_TRY(log_->Sync());
    PSCTL_ASSIGN(summary_.checkpoint, run_.Commit(manifest_, [this](const std::string& directory,
                                                                    proto::Manifest* manifest) {
      return start_.director->Save(directory, manifest);
    }));
    saved_passes_ = manifest_.passes();
    PSCTL_TRY(run_.Prune(job_.checkpoint.keep));
    const double now = environment_.clock.Now();
    next_save_time_ = now + kTrainingPerSave * (now - started);
    return {};
  }

  void WarnAtEnd() const {
    Logger& logger = environment_.logger;
    if (!trained_) {
      logger.Warning(
          "this run had already finished, so nothing was trained and no changed setting "
          "has had an effect; --restart starts it over");
    }
    const auto lag = job_.LagWarning(job_.served_phase, manifest_.passes(), manifest_.examples());
    if (lag) logger.Warning(*lag);
    if (job_.train.passes_per_day && manifest_.days() == 0) {
      logger.Warning("no day ended, because there were fewer passes than train.passes_per_day");
    }
  }

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  RunDirectory& run_;
  PassReader reader_;
  PassFeed feed_;
  ProgressBar bar_;
  StartingPoint start_;
  std::optional<Crew> crew_;
  std::optional<MetricsLog> log_;

  proto::Manifest manifest_;  // Its counters and position are those of the last whole pass.
  std::optional<uint64_t> saved_passes_;
  double next_save_time_ = 0;
  double fraction_ = 0;
  bool trained_ = false;  // In this process.
  TrainSummary summary_;
};

}  // namespace

Result<TrainSummary> Train(const Environment& environment, const Job& job,
                           const TrainOptions& options) {
  PSCTL_ASSIGN(const Plan plan, Plan::Of(environment.files, job, environment.memory_bytes));
  PSCTL_ASSIGN(RunDirectory run, RunDirectory::Open(environment.files, options.output));
  for (const std::string& warning : plan.warnings) environment.logger.Warning(warning);
  return Trainer(environment, job, plan, run).Run(options.restart);
}

}  // namespace psctl
