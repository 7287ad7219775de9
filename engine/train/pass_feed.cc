#include "engine/train/pass_feed.h"

namespace psctl {

PassFeed::~PassFeed() {
  reader_.Abandon();
  if (thread_.joinable()) thread_.join();
}

void PassFeed::Start(PassLimit limit, std::optional<Shuffle> shuffle) {
  current_ = 1 - current_;
  thread_ = std::thread([this, limit, shuffle] {
    Pass& pass = passes_[current_];
    status_ = reader_.Read(limit, &pass);
    if (status_.ok() && shuffle) pass.Shuffle(shuffle->seed, shuffle->pass_number);
  });
}

Result<const Pass*> PassFeed::Wait() {
  if (thread_.joinable()) thread_.join();
  PSCTL_TRY(status_);
  return &passes_[current_];
}

}  // namespace psctl
