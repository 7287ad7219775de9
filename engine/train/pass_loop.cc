#include "engine/train/pass_loop.h"

#include <algorithm>

#include "engine/base/packing.h"
#include "engine/publish/gate.h"
#include "engine/publish/retention.h"
#include "engine/train/early_stopping.h"
#include "engine/train/outcome_warnings.h"
#include "engine/train/pass_cut.h"

namespace psctl {
namespace {

using Activity = TrainerStatus::Activity;

// A feature without a value in this many rows is worth a warning.
constexpr uint64_t kProfiledRows = 20'000;

}  // namespace

PassLoop::PassLoop(const Environment& environment, Job job, const Plan& plan,
                   const TrainOptions& options, RunDirectory* run, History& history)
    : environment_(environment),
      job_(std::move(job)),
      plan_(plan),
      options_(options),
      run_(run),
      history_(history),
      data_profile_(job_, DataProfile::Detail::kCoverage) {}

PassLoop::~PassLoop() {
  history_.reached = std::max(history_.reached, CheckpointId{manifest_.passes()});
  if (chief_ == nullptr) return;
  if (auto saved = chief_->AwaitSaved()) history_.checkpoint = std::move(saved);
}

Result<TrainSummary> PassLoop::Run(TrainingBackend& backend, const std::function<void()>& ready) {
  PSCTL_TRY(Start(backend, ready));
  const Status trained = TrainAllPasses();
  if (trained.code() == Status::Code::kStopped && !is_in_pass_) return KeepAndFail(trained);
  PSCTL_TRY(trained);
  if (chief_ == nullptr) return TrainSummary();
  PSCTL_TRY(chief_->AwaitCopies());
  return Summarize();
}

Result<bool> PassLoop::ShareDecision(bool decision) {
  PSCTL_ASSIGN(const std::string shared, groups_.main->Broadcast(0, decision ? "yes" : ""));
  return !shared.empty();
}

// Broadcasts the chief's manifest. The other trainers wait here until the chief is ready.
Status PassLoop::ShareManifest() {
  if (groups_.main->size() == 1) return {};
  proto::Manifest shared = manifest_;
  shared.clear_job();
  PSCTL_ASSIGN(const std::string message, groups_.main->Broadcast(0, shared.SerializeAsString()));
  if (chief_ != nullptr || manifest_.ParseFromString(message)) return {};
  return Failed("trainer 0's message cannot be parsed");
}

bool PassLoop::WantsPass(uint64_t number) const {
  return number <= job_.train.max_passes.value_or(number) && !IsOutOfPatience(job_, manifest_);
}

void PassLoop::StartReading(uint64_t number, uint64_t examples_before) {
  if (!WantsPass(number)) return;
  feed_->Start(
      input_->Limit(examples_before),
      job_.train.shuffle ? std::optional(Pass::Shuffling{job_.seed, number}) : std::nullopt);
}

// With files, only reading shows whether there is another pass. An online job asks its timetable
// instead, because the next pass may be hours away.
Result<bool> PassLoop::HasNextPass() {
  if (!WantsPass(manifest_.passes() + 1)) return false;
  if (job_.online) return manifest_.online().next_minute() < job_.online->end;
  PSCTL_ASSIGN(const Pass* pass, NextPass());
  return pass->total() > 0;
}

Result<const Pass*> PassLoop::NextPass() {
  environment_.status.Begin(Activity::kReading);
  PSCTL_ASSIGN(const Pass* pass, feed_->Wait());
  PSCTL_TRY(ProfileData(*pass));
  return pass;
}

Status PassLoop::ProfileData(const Pass& pass) {
  if (profile_done_ || profile_pass_ == manifest_.passes() + 1) return {};
  profile_pass_ = manifest_.passes() + 1;
  data_profile_.Add(pass, kProfiledRows);
  PSCTL_ASSIGN(const DataProfile all, data_profile_.OfAll(*groups_.main));
  // Only early blank rows are an error. Later ones are left to the gate, and must not end an online
  // job.
  const bool is_young = manifest_.examples() < kProfiledRows;
  if (job_.online ? is_young && all.rows() >= kProfiledRows : manifest_.passes() == 0) {
    PSCTL_TRY(all.CheckNotEmpty().At(job_.data.train.place));
  }
  profile_done_ = all.rows() >= kProfiledRows;
  return OnChief(&Chief::NoteDataProfile, all, profile_done_);
}

Status PassLoop::TrainAllPasses() {
  if (manifest_.has_cut()) {
    is_in_pass_ = true;
    PSCTL_ASSIGN(const Pass* pass, NextPass());
    PSCTL_TRY(CheckCutFits(*pass));
    PSCTL_TRY(TrainPass(*pass));
  }
  for (;;) {
    PSCTL_ASSIGN(const bool last, AtBoundary(HasNextPass()));
    if (last) return OnChief(&Chief::SyncReports);
    PSCTL_TRY(environment_.CheckNotStopped());
    environment_.status.Begin(Activity::kReading);
    while (!feed_->WaitFor(std::chrono::seconds(1))) {
      PSCTL_TRY(OnChief(&Chief::SaveIfDamaged, manifest_));
    }
    auto next = NextPass();
    if (!next.ok()) return KeepAndFail(next.status());
    PSCTL_TRY(TrainPass(**next));
  }
}

// Saves the completed passes before a bad row or a stop ends the run. Returns the failure.
Status PassLoop::KeepAndFail(const Status& failure) {
  if (failure.code() == Status::Code::kUnavailable) return failure;
  PSCTL_TRY(OnChief(&Chief::Save, manifest_));
  if (failure.code() != Status::Code::kStopped) PSCTL_TRY(groups_.main->Barrier());
  return failure;
}

// Evaluates, publishes and saves as due between two passes, when no push is in flight. Returns
// whether training has ended.
Result<bool> PassLoop::AtBoundary(Result<bool> has_next) {
  if (has_next.status().code() == Status::Code::kUnavailable) return has_next.status();
  bool last = has_next.ok() && !*has_next;
  const uint64_t passes = manifest_.passes();
  if (last && !history_.trained) PSCTL_TRY(OnChief(&Chief::CheckNoIdleChanges));
  environment_.status.Begin(Activity::kSaving);
  const bool ends_epoch = passes > 0 && !last && has_next.ok() && EndsEpoch();
  if (last || ends_epoch) PSCTL_TRY(CheckLabelsTeach(job_, manifest_));
  const bool stops_early = job_.train.patience.has_value();
  const std::optional<uint64_t> every = job_.train.eval_every_passes;
  const bool evaluate =
      passes > 0 && job_.Evaluates() &&
      (last || IsMultiple(passes, every) || (ends_epoch && !(stops_early && every)));
  const bool may_choose_best =
      evaluate &&
      (stops_early ? manifest_.early_stopping().evaluated_pass() != passes : ends_epoch);
  // The last evaluation does not count, since a longer run might not have had it. If the run is
  // resumed and it turns out to be due, it is repeated then.
  const bool may_lower_rates = evaluate && !last && job_.train.plateau &&
                               manifest_.plateau().best().evaluated_pass() != passes;

  // An evaluation that decides something runs before the save, so that the checkpoint records it.
  // Any other runs after the save, so that a bad evaluation file loses no training.
  if (may_choose_best || may_lower_rates) {
    if (const Status status = Evaluate(); !status.ok()) {
      return stops_early ? status : KeepAndFail(status);
    }
    if (may_choose_best) PSCTL_TRY(OnChief(&Chief::TrackBest, evaluation_, &manifest_));
    if (may_lower_rates) PSCTL_TRY(OnChief(&Chief::TrackPlateau, evaluation_, &manifest_));
    if (stops_early || may_lower_rates) PSCTL_TRY(ShareManifest());
    last = last || IsOutOfPatience(job_, manifest_);
  }
  if (!last && !has_next.ok()) return KeepAndFail(has_next.status());

  PSCTL_TRY(AwaitChief(&Chief::SaveIfDue, manifest_, last));
  if (evaluate && !ends_epoch && !stops_early && !may_lower_rates) PSCTL_TRY(Evaluate());
  return last;
}

// REQUIRES: HasNextPass has returned true.
bool PassLoop::EndsEpoch() {
  return !job_.online && (*feed_->Wait())->end().epoch > manifest_.position().epoch();
}

// Returns the fraction of the run that is complete, given the fraction of the input that has been
// read and the number of passes.
double PassLoop::Fraction(double of_input, uint64_t passes) const {
  if (!job_.train.max_passes) return of_input;
  return std::max(of_input,
                  static_cast<double>(passes) / static_cast<double>(*job_.train.max_passes));
}

// Copies manifest_ without its position in the files, which can list very many of them.
proto::Manifest PassLoop::CopyManifest() {
  proto::StoredPosition position = std::move(*manifest_.mutable_position());
  manifest_.clear_position();
  proto::Manifest copy = manifest_;
  *manifest_.mutable_position() = std::move(position);
  return copy;
}

// Returns whether to train on the pass.
Result<bool> PassLoop::Screen(const Pass& pass, proto::Manifest* after) {
  if (!job_.publish || !job_.publish->gate.uses_history || pass.total() == 0) return true;
  PSCTL_ASSIGN(const PassProfile profile, runner_->Profile(pass, Gate::RowsToScreen(job_)));
  bool admitted = true;
  PSCTL_TRY(OnChief(&Chief::Screen, pass, profile, after, &admitted));
  return ShareDecision(admitted);
}

// Scores the pass again, to measure exactly the model that would be published. The training scores
// are an average over the pass, which would hide a collapse at its end.
Status PassLoop::CheckModel(const Pass& pass, const Scores& served, proto::Manifest* after) {
  PassProfile rescored;
  if (job_.publish->gate.uses_history && pass.total() > 0) {
    PSCTL_ASSIGN(rescored, runner_->Profile(pass, Gate::kRowsToCheck));
  }
  Report trained;
  trained.pass = after->passes();
  if (job_.online) trained.time_split = TimeSplitName(pass.end().period.begin);
  trained.scores = served;
  return OnChief(&Chief::CheckModel, trained, rescored.scores, after);
}

Status PassLoop::CheckCutFits(const Pass& pass) {
  PSCTL_ASSIGN(const uint64_t contents, HashContents(pass, *groups_.main));
  if (contents == manifest_.cut().contents()) return {};
  if (pass.total() == 0) PSCTL_TRY(AwaitChief(&Chief::CheckNoIdleChanges));
  history_.goes_back = true;
  PSCTL_TRY(AwaitChief(&Chief::DiscardCut, pass.total() == 0
                                               ? "that pass now has no rows"
                                               : "the rows of that pass have changed"));
  return Unavailable("the rows of the pass that was cut have changed");
}

Status PassLoop::SaveCut(const Pass& pass, const proto::Manifest& after, const Scores& served,
                         proto::Cut cut) {
  history_.reached = std::max(history_.reached, CheckpointId{manifest_.passes(), cut.steps()});
  PSCTL_ASSIGN(const uint64_t contents, HashContents(pass, *groups_.main));
  cut.set_contents(contents);
  cut.set_batching(HashBatching(job_));
  *cut.mutable_gate() = after.gate();
  *cut.mutable_unknown_ids() = after.unknown_ids();
  Pack(cut.mutable_served_scores(), served);
  proto::Manifest manifest = manifest_;
  *manifest.mutable_cut() = std::move(cut);
  return AwaitChief(&Chief::SaveCut, std::move(manifest));
}

// `resumed` is empty unless the pass goes on from a cut.
Status PassLoop::TrainPhases(const Pass& pass, const proto::Cut& resumed, bool checks_model,
                             bool ends_day, proto::Manifest* after) {
  const double from = std::exchange(fraction_, Fraction(pass.progress(), after->passes()));
  const bool has_next = WantsPass(after->passes() + 1);
  Scores served;
  std::string_view progress;
  if (resumed.steps() > 0) {
    std::string_view scores = resumed.served_scores();
    PSCTL_TRY(Unpack(&scores, &served));
    progress = resumed.trainers().at(static_cast<int>(groups_.main->rank()));
  }
  for (size_t phase = resumed.phase(); phase < job_.phases.size(); ++phase) {
    const bool is_last = phase + 1 == job_.phases.size();
    environment_.status.Begin(Activity::kTraining,
                              fmt::format("training pass {}", after->passes()));
    const PhaseRunner::Training training = {
        .phase = phase,
        .done = manifest_,
        .from = from,
        .to = fraction_,
        .following = [&] { return !is_last   ? &pass
                                  : has_next ? feed_->Peek()
                                             : nullptr; },
        .resumed = std::exchange(progress, {}),
        .wants_cut = [this] { return chief_ != nullptr && chief_->WantsCut(); },
        .save_cut = [&](proto::Cut cut) { return SaveCut(pass, *after, served, std::move(cut)); }};
    PSCTL_ASSIGN(const auto reports, runner_->Train(pass, training));
    PSCTL_TRY(OnChief(&Chief::ReportPhase, pass, phase, reports, after));
    if (phase == job_.served_phase && !reports.empty()) served = reports[0].scores;

    // At the end of a day, a base is published after the last phase, instead of the delta.
    if (!job_.publish || !(ends_day ? is_last : phase == job_.publish->after_phase)) continue;
    if (checks_model) PSCTL_TRY(CheckModel(pass, served, after));
    if (ends_day) continue;
    environment_.status.Begin(Activity::kSaving, "publishing");
    PSCTL_TRY(AwaitChief(&Chief::StageVersion, *after, Publisher::Occasion::kPass));
  }
  return {};
}

Status PassLoop::TrainPass(const Pass& read) {
  proto::Manifest after = CopyManifest();
  after.set_passes(manifest_.passes() + 1);
  environment_.status.Begin(Activity::kTraining, fmt::format("training pass {}", after.passes()));
  history_.trained = is_in_pass_ = true;
  PSCTL_TRY(OnChief(&Chief::BeginPass, read, after));

  const bool resumes = after.has_cut();
  const proto::Cut cut = std::move(*after.mutable_cut());
  after.clear_cut();
  manifest_.clear_cut();
  bool admitted = true;
  if (resumes) {
    *after.mutable_gate() = cut.gate();
    *after.mutable_unknown_ids() = cut.unknown_ids();
  } else {
    // Like a skipped pass, a rejected one keeps its number and can end a day.
    PSCTL_ASSIGN(admitted, Screen(read, &after));
  }
  const Pass empty = read.WithoutRows();
  const Pass& pass = admitted ? read : empty;
  PSCTL_ASSIGN(const PassLabels labels, PassLabels::Of(job_, pass, *groups_.main));
  PSCTL_TRY(labels.AddTo(&after));
  if (job_.train.calibrate && !resumes && pass.total() > 0 && manifest_.examples() == 0 &&
      manifest_.origin().checkpoint().empty()) {
    // Starting from even odds, a net would spend thousands of steps learning that clicks are rare.
    PSCTL_TRY(AwaitChief(&Chief::ShiftBiases, plan_.shapes, labels.BaseOutputs()));
  }
  after.set_examples(manifest_.examples() + pass.total());
  after.set_steps(manifest_.steps() + job_.phases.size() * runner_->CountSteps(pass));
  const bool ends_day = input_->Advance(pass, &after);
  NoteRestorePoints(job_, pass.end().period, ends_day, &after);

  StartReading(after.passes() + 1, after.examples());
  PSCTL_TRY(TrainPhases(pass, cut, admitted && !pass.end().left_out, ends_day, &after));
  if (ends_day) {
    environment_.status.Begin(Activity::kSaving, "ending a day");
    PSCTL_TRY(AwaitChief(&Chief::EndDay, after));
  }
  after.mutable_position()->Swap(manifest_.mutable_position());
  input_->AdvanceInFiles(pass, &after);
  manifest_ = std::move(after);
  is_in_pass_ = false;
  ShowPosition();
  return {};
}

void PassLoop::ShowPosition() {
  TrainerStatus::Position position = {manifest_.passes(), manifest_.examples(), std::nullopt};
  if (const int64_t minute = manifest_.online().next_minute(); minute > 0) {
    position.data_time = 60 * static_cast<double>(minute);
  }
  environment_.status.Set(position);
}

Status PassLoop::Evaluate() {
  PSCTL_ASSIGN(evaluation_, runner_->Evaluate(manifest_));
  return OnChief(&Chief::Report, evaluation_);
}

TrainSummary PassLoop::Summarize() {
  Logger& logger = environment_.logger;
  if (!history_.trained) {
    logger.Warning(fmt::format(
        "this run had already finished, so nothing was trained; {}--restart starts it over",
        IsOutOfPatience(job_, manifest_) ? "more train.patience lets it go on, and " : ""));
  }
  chief_->WarnOfData();
  WarnOfOutcome(logger, job_, plan_, *run_, manifest_, evaluation_);
  TrainSummary summary = {manifest_.passes(),
                          manifest_.examples(),
                          run_->CheckpointPath({manifest_.passes()}),
                          evaluation_,
                          {}};
  if (const proto::EarlyStopping& record = manifest_.early_stopping(); record.best_pass() > 0) {
    summary.best = {run_->CheckpointPath({record.best_pass()}), record.metric(),
                    record.best_value()};
  }
  return summary;
}

}  // namespace psctl
