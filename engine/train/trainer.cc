#include "engine/train/trainer.h"

#include <algorithm>

#include "engine/train/early_stopping.h"
#include "engine/train/pass_feed.h"
#include "engine/train/recovery.h"
#include "engine/train/reporter.h"
#include "engine/train/sweeper.h"

namespace psctl {
namespace {

// Without checkpoint.every_passes, training runs this many times as long as the last save took
// before it saves again.
constexpr double kTrainingPerSave = 20;

// A feature without a value in this many rows is worth a warning.
constexpr uint64_t kCensusRows = 20'000;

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
        reader_(environment.reader_world(), job, plan.train, job.train.epochs),
        feed_(reader_, job),
        census_(std::in_place, job, Census::Detail::kCoverage),
        manifest_(NewManifest(job, plan.shapes)) {}

  Result<TrainSummary> Run(bool restart) {
    PSCTL_TRY(Start(restart));
    const Status status = TrainAllPasses();
    if (status.code() == Status::Code::kStopped) {
      return Stopped("stopped; the same command resumes from {}",
                     run_.CheckpointPath(*saved_passes_));
    }
    PSCTL_TRY(status);
    WarnAtEnd();
    TrainSummary summary = {manifest_.passes(),
                            manifest_.examples(),
                            run_.CheckpointPath(manifest_.passes()),
                            evaluation_,
                            {}};
    if (const proto::EarlyStopping& record = manifest_.early_stopping(); record.best_pass() > 0) {
      summary.best = {run_.CheckpointPath(record.best_pass()), record.metric(),
                      record.best_value()};
    }
    return summary;
  }

 private:
  Status Start(bool restart) {
    PSCTL_ASSIGN(start_, restart ? StartAfresh(environment_, job_, plan_)
                                 : Recover(environment_, job_, plan_, run_, reader_));
    PSCTL_ASSIGN(Crew crew, Crew::Connect(start_.servers->cluster(), job_, plan_.shapes));
    sweeper_.emplace(environment_, job_, plan_, run_, std::move(crew));
    const proto::EarlyStopping saved =
        start_.checkpoint ? start_.checkpoint->manifest.early_stopping() : proto::EarlyStopping();
    PSCTL_ASSIGN(*manifest_.mutable_early_stopping(), ResumeRecord(job_, plan_.eval, saved));
    if (start_.origin) *manifest_.mutable_origin() = *start_.origin;
    manifest_.set_days(start_.days);
    if (start_.checkpoint) Adopt(*start_.checkpoint);
    fraction_ = Fraction(reader_.progress(), manifest_.passes());
    StartReading(manifest_.passes() + 1, manifest_.examples());
    if (!start_.checkpoint) {
      // Data that is wrong from the start must not cost the run that is there.
      if (restart) PSCTL_TRY(NextPass().status());
      PSCTL_TRY(run_.Clear());
    }
    PSCTL_ASSIGN(reporter_, Reporter::Open(environment_, job_, run_, manifest_.passes()));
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
    if (saved.has_origin()) *manifest_.mutable_origin() = saved.origin();
    saved_passes_ = saved.passes();
    environment_.logger.Info("resuming from " + checkpoint.directory);
  }

  bool WantsPass(uint64_t number) const {
    return number <= job_.train.max_passes.value_or(number) && !IsOutOfPatience(job_, manifest_);
  }

  void StartReading(uint64_t number, uint64_t examples_before) {
    if (!WantsPass(number)) return;
    feed_.Start(
        TrainingPassLimit(job_, examples_before),
        job_.train.shuffle ? std::optional(PassFeed::Shuffle{job_.seed, number}) : std::nullopt);
  }

  // Null at the end of training.
  Result<const Pass*> NextPass() {
    if (!WantsPass(manifest_.passes() + 1)) return static_cast<const Pass*>(nullptr);
    PSCTL_ASSIGN(const Pass* pass, feed_.Wait());
    if (manifest_.passes() == 0) {
      Census first(job_, Census::Detail::kCoverage);
      first.Add(*pass, kCensusRows);
      PSCTL_TRY(first.CheckNotEmpty().At(job_.data.train.place));
    }
    return pass->size() > 0 ? pass : nullptr;
  }

  // Each turn begins at a drained boundary, where a checkpoint may be cut.
  Status TrainAllPasses() {
    for (;;) {
      auto next = NextPass();
      bool last = next.ok() && *next == nullptr;
      const uint64_t passes = manifest_.passes();
      const bool evaluate = passes > 0 && !plan_.eval.empty() &&
                            (last || IsMultiple(passes, job_.train.eval_every_passes));
      // Early stopping's verdict belongs in the checkpoint. Without it, saving comes first, so that
      // a bad evaluation file costs no training.
      const std::optional<EarlyStopping>& rule = job_.train.early_stopping;
      bool best = false;
      if (evaluate && rule && manifest_.early_stopping().judged_pass() != passes) {
        PSCTL_TRY(Evaluate());
        PSCTL_ASSIGN(best, Judge(*rule, evaluation_[0], manifest_.mutable_early_stopping()));
        last = last || IsOutOfPatience(job_, manifest_);
      }
      // Before a bad row or a stop ends the run, the passes that are complete are kept.
      if (!next.ok() || environment_.stop || last || best || IsSaveDue()) PSCTL_TRY(Save());
      if (!last) PSCTL_TRY(next.status());
      if (evaluate && !rule) PSCTL_TRY(Evaluate());
      if (last) return reporter_->Sync();
      PSCTL_TRY(environment_.CheckNotStopped());
      PSCTL_TRY(TrainPass(**next));
    }
  }

  // How much of the run is done with that much of the input and that many passes.
  double Fraction(double of_input, uint64_t passes) const {
    if (!job_.train.max_passes) return of_input;
    return std::max(of_input,
                    static_cast<double>(passes) / static_cast<double>(*job_.train.max_passes));
  }

  Status TrainPass(const Pass& pass) {
    const uint64_t number = manifest_.passes() + 1;
    // Only now, so that the file always describes a job that has trained here.
    if (!std::exchange(trained_, true) && start_.checkpoint) PSCTL_TRY(run_.WriteJob(job_));
    StartReading(number + 1, manifest_.examples() + pass.size());
    if (census_) census_->Add(pass, kCensusRows);
    if (census_ && census_->rows() >= kCensusRows) EndCensus();

    const double from = std::exchange(fraction_, Fraction(pass.progress(), number));
    for (size_t phase = 0; phase < job_.phases.size(); ++phase) {
      PSCTL_ASSIGN(const auto reports, sweeper_->Train(pass, phase, manifest_, from, fraction_));
      PSCTL_TRY(reporter_->Add(reports));
    }
    manifest_.set_steps(manifest_.steps() + job_.phases.size() * sweeper_->CountSteps(pass));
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
    PSCTL_ASSIGN(evaluation_, sweeper_->Evaluate(manifest_));
    return reporter_->Add(evaluation_);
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
    PSCTL_TRY(reporter_->Sync());
    PSCTL_TRY(
        run_.Commit(manifest_, [this](const std::string& directory, proto::Manifest* manifest) {
          return start_.director->Save(directory, manifest);
        }));
    saved_passes_ = manifest_.passes();
    PSCTL_TRY(run_.Prune(job_.checkpoint.keep, manifest_.early_stopping().best_pass()));
    const double now = environment_.clock.Now();
    next_save_time_ = now + kTrainingPerSave * (now - started);
    return {};
  }

  void EndCensus() {
    for (const std::string& warning : census_->Warnings()) {
      environment_.logger.Warning("data.train: " + warning);
    }
    census_.reset();
  }

  void WarnAtEnd() {
    Logger& logger = environment_.logger;
    if (!trained_) {
      logger.Warning(fmt::format(
          "this run had already finished, so nothing was trained; {}--restart starts it over",
          IsOutOfPatience(job_, manifest_) ? "more train.patience lets it go on, and " : ""));
    } else if (census_) {
      EndCensus();
    }
    const auto lag = job_.LagWarning(job_.served_phase, manifest_.passes(), manifest_.examples());
    if (lag && !manifest_.has_origin()) logger.Warning(*lag);
    if (const uint64_t steps = manifest_.steps() / job_.phases.size();
        steps < job_.train.schedule.warmup_steps) {
      logger.Warning(
          fmt::format("training ended after {} steps, within train.warmup_steps", steps));
    }
    if (manifest_.passes() < job_.train.passes_per_day.value_or(0)) {
      logger.Warning("no day ended, because there were fewer passes than train.passes_per_day");
    }
  }

  const Environment& environment_;
  const Job& job_;
  const Plan& plan_;
  RunDirectory& run_;
  PassReader reader_;
  PassFeed feed_;
  std::optional<Census> census_;  // Of the first rows, until it has been reported.
  StartingPoint start_;
  std::optional<Sweeper> sweeper_;
  std::optional<Reporter> reporter_;

  proto::Manifest manifest_;  // Its counters and position are those of the last whole pass.
  std::optional<uint64_t> saved_passes_;
  double next_save_time_ = 0;
  double fraction_ = 0;
  bool trained_ = false;  // In this process.
  std::vector<Report> evaluation_;
};

}  // namespace

Result<TrainSummary> Train(const Environment& environment, const Job& job,
                           const TrainOptions& options) {
  PSCTL_ASSIGN(const Plan plan,
               Plan::Of(environment.reader_world(), job, environment.memory_bytes));
  PSCTL_ASSIGN(RunDirectory run, RunDirectory::Open(environment.files, options.output));
  PSCTL_TRY(CheckOutput(environment.files, job, options.output));
  for (const std::string& warning : plan.warnings) environment.logger.Warning(warning);
  return Trainer(environment, job, plan, run).Run(options.restart);
}

}  // namespace psctl
