#pragma once

#include <atomic>

#include "engine/data/pass_source.h"
#include "engine/data/split_watcher.h"

namespace psctl {

// Makes a pass of each stretch of an online job's timetable, also of one without rows. A Read waits
// for the stretch's splits, and fails if they pass the limit, because a pass cannot end in between.
// With a group, the first member watches the folders for all.
class OnlineReader final : public PassSource {
 public:
  // What `world` refers to, `clock` and `job` must outlive the reader.
  OnlineReader(ReaderWorld world, const Clock& clock, const Job& job, SplitWatcher::Check check);

  // Goes on at `minute`, unless that is 0 or online.start_day is later, and leaves out `skipped`
  // besides online.skip. REQUIRES: Read has not been called.
  Status Resume(int64_t minute, const std::vector<Period>& skipped);

  void Abandon() override { abandoned_ = true; }
  const std::function<bool()>& cancelled() const override { return world_.cancelled; }
  void ShareWith(Group& group) override { group_ = &group; }
  Status Read(PassLimit limit, Pass* pass) override;

 private:
  struct Order {
    Period period;
    std::vector<DataFile> files;
  };

  Status Watch(Order* order);
  Result<Order> Agree();

  std::atomic<bool> abandoned_ = false;
  ReaderWorld world_;
  const Job& job_;
  SplitWatcher watcher_;
  GroupOfOne alone_;
  Group* group_ = &alone_;
  int64_t minute_ = 0;  // 0 until the first split is known.
  std::vector<Period> skipped_;
};

}  // namespace psctl
