#include "engine/data/online_reader.h"

#include "engine/base/bytes.h"
#include "engine/base/packing.h"
#include "engine/base/path.h"
#include "engine/base/text.h"
#include "engine/data/pass_reader.h"

namespace psctl {

OnlineReader::OnlineReader(ReaderWorld world, const Clock& clock, const Job& job,
                           SplitWatcher::Check check)
    : world_(std::move(world)),
      job_(job),
      watcher_(world_, clock, job, std::move(check)),
      minute_(job.online->start.value_or(0)),
      skipped_(job.online->skip) {
  world_.cancelled = [this, outer = world_.cancelled] { return abandoned_ || (outer && outer()); };
}

Status OnlineReader::Resume(int64_t minute, const std::vector<Period>& skipped) {
  const OnlineSpec& online = *job_.online;
  minute_ = std::max(minute, online.start.value_or(0));
  skipped_ = online.skip;
  AppendAll(skipped, &skipped_);
  if (minute_ % kDayMinutes % online.split_minutes == 0) return {};
  return InvalidArgument(
      "the run goes on at {}, where no split begins with online.split_minutes = {}",
      SplitName(minute_), online.split_minutes);
}

Status OnlineReader::Watch(Order* order) {
  if (minute_ == 0) {
    PSCTL_ASSIGN(minute_, watcher_.AwaitFirstSplit());
    if (minute_ >= job_.online->end) {
      return BadData("{}: the first split, {}, is after online.end_day", job_.data.train.place,
                     SplitName(minute_));
    }
  }
  order->period = {minute_, job_.online->PassAt(minute_).end};
  if (minute_ >= job_.online->end || order->period.OverlapsAny(skipped_)) return {};
  PSCTL_ASSIGN(order->files, watcher_.AwaitFiles(order->period));
  return {};
}

// Machines may mount the folders in different places, so paths travel without their root.
Result<OnlineReader::Order> OnlineReader::Agree() {
  const std::string& root = job_.data.train.patterns[0];
  Order order;
  std::string message;
  if (group_->rank() == 0) {
    const Status status = Watch(&order);
    if (status.code() == Status::Code::kStopped || status.code() == Status::Code::kUnavailable) {
      return status;
    }
    Pack(&message, status.code(), status.message(), order.period);
    const size_t root_bytes = JoinPath(root, "x").size() - 1;
    for (const DataFile& file : order.files) {
      Pack(&message, file.path.substr(root_bytes), file.bytes);
    }
    order.files.clear();
  }
  PSCTL_ASSIGN(message, group_->Broadcast(0, message, world_.cancelled));
  std::string_view rest = message;
  Status::Code code = Status::Code::kOk;
  std::string cause;
  PSCTL_TRY(Unpack(&rest, &code, &cause, &order.period));
  PSCTL_TRY(Status(code, cause));
  for (std::string folder; !rest.empty();) {
    DataFile& file = order.files.emplace_back();
    PSCTL_TRY(Unpack(&rest, &file.path, &file.bytes));
    file.path = JoinPath(root, file.path);
    // Listing the folder makes a network file system look again.
    if (group_->rank() > 0 && std::exchange(folder, DirName(file.path)) != DirName(file.path)) {
      static_cast<void>(world_.files.List(folder));
    }
  }
  return order;
}

Status OnlineReader::Read(PassLimit limit, Pass* pass) {
  PSCTL_ASSIGN(Order order, Agree());
  pass->Clear();
  if (!order.files.empty()) {
    PassReader reader(world_, job_, std::move(order.files));
    reader.ShareWith(*group_);
    PSCTL_TRY(reader.Read(limit, pass));
    if (!reader.ended()) {
      return BadData(
          "{}: this pass reaches the limit of {} rows or {} in memory; lower "
          "online.splits_per_pass, or write shorter splits",
          JoinPath(job_.data.train.patterns[0], SplitName(order.period.begin)), limit.rows,
          HumanBytes(static_cast<double>(limit.bytes)));
    }
  }
  pass->progress_ = 0;
  pass->end_ = {};
  pass->end_.period = order.period;
  pass->end_.left_out = order.period.OverlapsAny(skipped_);
  minute_ = order.period.end;
  return {};
}

}  // namespace psctl
