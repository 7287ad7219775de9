#include "engine/train/pass_feed.h"

namespace psctl {

PassFeed::PassFeed(PassSource& reader, const Job& job, Group& group)
    : reader_(reader), unshuffled_(job), passes_{Pass(job), Pass(job)} {
  reader.ShareWith(group);
  if (group.size() > 1) shuffler_.emplace(job, group);
}

PassFeed::~PassFeed() {
  reader_.Abandon();
  if (thread_.joinable()) thread_.join();
}

Status PassFeed::Read(PassLimit limit, std::optional<Pass::Shuffling> shuffling, Pass* pass) {
  PSCTL_TRY(reader_.Read(limit, shuffler_ ? &unshuffled_ : pass));
  if (shuffler_) return shuffler_->Shuffle(unshuffled_, shuffling, reader_.cancelled(), pass);
  if (shuffling) pass->Shuffle(*shuffling);
  return {};
}

void PassFeed::Start(PassLimit limit, std::optional<Pass::Shuffling> shuffling) {
  current_ = 1 - current_;
  is_read_ = false;
  thread_ = std::thread([=, this] {
    status_ = Read(limit, shuffling, &passes_[current_]);
    is_read_ = status_.ok();
  });
}

Result<const Pass*> PassFeed::Wait() {
  if (thread_.joinable()) thread_.join();
  PSCTL_TRY(status_);
  return &passes_[current_];
}

}  // namespace psctl
