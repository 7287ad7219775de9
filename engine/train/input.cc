#include "engine/train/input.h"

#include "engine/checkpoint/checkpoint.h"

namespace psctl {

Input::Input(const Environment& environment, const Job& job, const Plan& plan,
             SplitWatcher::Check check)
    : job_(job), plan_(plan), memory_bytes_(environment.memory_bytes) {
  if (job.online) {
    folders_.emplace(environment.reader_world(), environment.clock, job, std::move(check));
  } else {
    files_.emplace(environment.reader_world(), job, plan.train, job.train.epochs);
  }
}

PassSource& Input::source() { return files_ ? static_cast<PassSource&>(*files_) : *folders_; }

Status Input::Resume(const proto::Manifest& manifest) {
  const std::string& place = job_.data.train.place;
  if (folders_) {
    return folders_->Resume(manifest.online().next_minute(), SkippedPeriods(manifest)).At(place);
  }
  if (manifest.online().next_minute() > 0) {
    return InvalidArgument("{}: this run has trained online, and the job lacks [online]", place);
  }
  auto position = FindPosition(manifest.position(), plan_.train);
  PSCTL_TRY(position.status().At(place));
  return files_->Resume(*position).At(place);
}

PassLimit Input::Limit(uint64_t examples_before) const {
  if (files_) return TrainingPassLimit(job_, examples_before);
  // Two passes are in memory at once, beside the tables.
  return {TrainSpec::kMaxPassRows, memory_bytes_ / 3 * job_.cluster.trainers};
}

bool Input::Advance(const Pass& pass, proto::Manifest* manifest) const {
  if (files_) {
    *manifest->mutable_position() = StorePosition(pass.end(), plan_.train);
  } else {
    manifest->mutable_online()->set_next_minute(pass.end().period.end);
  }
  const bool ends_day = files_ ? IsMultiple(manifest->passes(), job_.train.passes_per_day)
                               : pass.end().period.end % kDayMinutes == 0;
  if (ends_day) manifest->set_days(manifest->days() + 1);
  return ends_day;
}

}  // namespace psctl
