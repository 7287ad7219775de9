#include "engine/input/online_reader.h"

#include "engine/base/bytes.h"
#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/input/pass_reader.h"

namespace psctl {

OnlineReader::OnlineReader(ReaderEnv env, const Clock& clock, const Job& job,
                           TimeSplitWatcher::Check check, Purpose purpose)
    : env_(std::move(env)),
      job_(job),
      purpose_(purpose),
      watcher_(env_, clock, job, std::move(check)),
      minute_(job.online->start.value_or(0)),
      skipped_(job.online->skip) {
  env_.cancelled = [this, outer = env_.cancelled] { return abandoned_ || (outer && outer()); };
}

Status OnlineReader::Resume(const Position& position) {
  const OnlineSpec& online = *job_.online;
  minute_ = std::max(position.minute, online.start.value_or(0));
  skipped_ = online.skip;
  AppendAll(position.skipped, &skipped_);
  has_rows_ = position.has_rows;
  watcher_.Expect(position.missing);
  if (minute_ % kDayMinutes % online.split_minutes == 0) return {};
  return InvalidArgument(
      "the run goes on at {}, where no split begins with online.split_minutes = {}",
      TimeSplitName(minute_), online.split_minutes);
}

Status OnlineReader::Watch(const FailedTimeSplit& failure, PassFiles* order) {
  if (!failure.status.ok()) PSCTL_TRY(watcher_.NoteFailure(failure.split, failure.status));
  if (minute_ == 0) {
    PSCTL_ASSIGN(minute_, watcher_.AwaitFirstSplit());
    if (minute_ >= job_.online->end) {
      return BadData("{}: the first split, {}, is after online.end_day", job_.data.train.place,
                     TimeSplitName(minute_));
    }
  }
  order->period = {minute_, job_.online->PassAt(minute_).end};
  if (minute_ >= job_.online->end || order->period.OverlapsAny(skipped_)) return {};
  PSCTL_ASSIGN(order->files, watcher_.AwaitFiles(order->period));
  return has_rows_ ? Status() : watcher_.CheckSplitMinutes(minute_);
}

// Member 0 waits for the next pass's files, and broadcasts them. Paths are sent relative to the
// root folder, which machines may mount in different places.
Result<OnlineReader::PassFiles> OnlineReader::BroadcastFiles(const FailedTimeSplit& failure) {
  const std::string& root = job_.data.train.patterns[0];
  PassFiles order;
  std::string message;
  if (group_->rank() == 0) {
    const Status status = Watch(failure, &order);
    if (status.code() == Status::Code::kStopped || status.code() == Status::Code::kUnavailable) {
      return status;
    }
    Pack(&message, status.code(), status.message(), order.period);
    const size_t root_bytes = JoinPath(root, "x").size() - 1;
    for (const DataFile& file : order.files) {
      Pack(&message, file.path.substr(root_bytes), file.bytes, file.modified);
    }
    order.files.clear();
  } else if (env_.status != nullptr) {
    env_.status->Set(ReaderStatus::State::kWaiting, "waiting for trainer 0 to find a split");
  }
  PSCTL_ASSIGN(message, group_->Broadcast(0, message, env_.cancelled));
  if (env_.status != nullptr) {
    env_.status->Set(ReaderStatus::State::kReading, "reading a split");
  }
  std::string_view rest = message;
  Status::Code code = Status::Code::kOk;
  std::string cause;
  PSCTL_TRY(Unpack(&rest, &code, &cause, &order.period));
  PSCTL_TRY(Status(code, cause));
  for (std::string folder; !rest.empty();) {
    DataFile& file = order.files.emplace_back();
    PSCTL_TRY(Unpack(&rest, &file.path, &file.bytes, &file.modified));
    file.path = JoinPath(root, file.path);
    // Listing the folder makes a network file system refresh its cache.
    if (group_->rank() > 0 && std::exchange(folder, DirName(file.path)) != DirName(file.path)) {
      static_cast<void>(env_.files.List(folder));
    }
  }
  return order;
}

// All members of the group see the same failure, at the same file.
OnlineReader::FailedTimeSplit OnlineReader::ReadFiles(const PassFiles& order, PassLimit limit,
                                                      Pass* pass) {
  pass->Clear();
  if (order.files.empty()) return {};
  PassReader reader(env_, job_, order.files,
                    {.purpose = purpose_, .threads = job_.train.parsing_threads});
  reader.ShareWith(*group_);
  Status status = reader.Read(limit, pass);
  if (status.ok() && reader.ended()) return {};
  const std::string& root = job_.data.train.patterns[0];
  if (status.ok()) {
    status = BadData(
        "{}: this pass reaches the limit of {} rows or {} in memory; lower "
        "online.splits_per_pass, or write shorter splits",
        JoinPath(root, TimeSplitName(order.period.begin)), limit.rows,
        HumanBytes(static_cast<double>(limit.bytes)));
  }
  int64_t split = order.period.begin;
  while (!order.files[reader.file()].path.starts_with(JoinPath(root, TimeSplitName(split)))) {
    split += job_.online->split_minutes;
  }
  return {split, status};
}

Status OnlineReader::Read(PassLimit limit, Pass* pass) {
  PassFiles order;
  FailedTimeSplit failure;
  do {
    PSCTL_ASSIGN(order, BroadcastFiles(failure));
    failure = ReadFiles(order, limit, pass);
    const Status::Code code = failure.status.code();
    const bool may_heal = code == Status::Code::kIoError || code == Status::Code::kNotFound;
    if (code == Status::Code::kStopped || code == Status::Code::kUnavailable ||
        (!has_rows_ && !may_heal)) {
      PSCTL_TRY(failure.status);
    }
  } while (!failure.status.ok());
  has_rows_ = has_rows_ || pass->total() > 0;
  pass->progress_ = 0;
  pass->end_ = {};
  pass->end_.period = order.period;
  pass->end_.left_out = order.period.OverlapsAny(skipped_);
  if (group_->rank() == 0) pass->end_.lost = watcher_.FinishPass(order.period);
  minute_ = order.period.end;
  return {};
}

}  // namespace psctl
