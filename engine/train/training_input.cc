#include "engine/train/training_input.h"

#include <set>

#include "engine/checkpoint/checkpoint.h"

namespace psctl {
namespace {

void AdvanceOnline(const DataPosition& end, proto::OnlinePosition* position) {
  position->set_next_minute(end.period.end);
  std::set<int64_t> missing(position->missing().begin(), position->missing().end());
  for (const LostTimeSplit& lost : end.lost) {
    if (lost.cause == LostTimeSplit::Cause::kMissing) missing.insert(lost.minute);
    if (lost.cause == LostTimeSplit::Cause::kLate) missing.erase(lost.minute);
  }
  position->mutable_missing()->Assign(missing.lower_bound(end.period.end - kLateTimeSplitMinutes),
                                      missing.end());
}

}  // namespace

TrainingInput::TrainingInput(const Environment& environment, const Job& job, const Plan& plan,
                             TimeSplitWatcher::Check check, Purpose purpose)
    : job_(job), plan_(plan), memory_bytes_(environment.memory_bytes) {
  ReaderEnv env = environment.reader_env();
  env.status = &environment.status.reader();
  if (job.online) {
    folders_.emplace(env, environment.clock, job, std::move(check), purpose);
  } else {
    if (purpose != Purpose::kTraining) env.logger = nullptr;  // Training will read the same rows.
    files_.emplace(
        env, job, plan.train,
        PassReader::Options{job.train.epochs, purpose,
                            plan.holdout ? plan.holdout->TrainingRows() : nullptr,
                            purpose == Purpose::kTraining ? job.train.parsing_threads : 1});
  }
}

PassSource& TrainingInput::source() {
  return files_ ? static_cast<PassSource&>(*files_) : *folders_;
}

Status TrainingInput::Resume(const proto::Manifest& manifest) {
  const std::string& place = job_.data.train.place;
  if (folders_) {
    const proto::OnlinePosition& online = manifest.online();
    return folders_
        ->Resume({online.next_minute(),
                  SkippedPeriods(manifest),
                  {online.missing().begin(), online.missing().end()},
                  manifest.examples() > 0})
        .At(place);
  }
  if (manifest.online().next_minute() > 0) {
    return InvalidArgument("{}: this run has trained online, and the job lacks [online]", place);
  }
  auto position = FindPosition(manifest.position(), plan_.train);
  PSCTL_TRY(position.status().At(place));
  return files_->Resume(*position).At(place);
}

PassLimit TrainingInput::Limit(uint64_t examples_before) const {
  if (files_) return TrainingPassLimit(job_, examples_before);
  // Two passes are in memory at once, beside the tables.
  return {TrainSpec::kMaxPassRows, memory_bytes_ / 3 * job_.cluster.trainers};
}

void TrainingInput::AdvanceInFiles(const Pass& pass, proto::Manifest* manifest) {
  if (!files_) return;
  // A resumed position may list files that have since been removed from data.train.
  if (!std::exchange(has_advanced_, true)) manifest->clear_position();
  StorePosition(pass.end(), plan_.train, manifest->mutable_position());
}

bool TrainingInput::Advance(const Pass& pass, proto::Manifest* manifest) const {
  if (folders_) AdvanceOnline(pass.end(), manifest->mutable_online());
  const bool ends_day = files_ ? IsMultiple(manifest->passes(), job_.train.passes_per_day)
                               : pass.end().period.end % kDayMinutes == 0;
  if (ends_day) manifest->set_days(manifest->days() + 1);
  return ends_day;
}

}  // namespace psctl
