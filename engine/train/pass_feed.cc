#include "engine/train/pass_feed.h"

namespace psctl {

PassFeed::~PassFeed() {
  abandoned_ = true;
  if (thread_.joinable()) thread_.join();
}

void PassFeed::Start(PassLimit limit, std::optional<Shuffle> shuffle,
                     const std::atomic<bool>& stop) {
  current_ = 1 - current_;
  thread_ = std::thread([this, limit, shuffle, &stop] {
    Pass& pass = passes_[current_];
    status_ = reader_.Read(limit, &pass, [&] { return abandoned_ || stop; });
    if (status_.ok() && shuffle) pass.Shuffle(shuffle->seed, shuffle->pass_number);
  });
}

Result<const Pass*> PassFeed::Wait() {
  if (thread_.joinable()) thread_.join();
  PSCTL_TRY(status_);
  return &passes_[current_];
}

}  // namespace psctl
