#include "engine/train/pass_feed.h"

namespace psctl {

PassFeed::PassFeed(PassSource& reader, const Job& job, Group& group)
    : reader_(reader), unshuffled_(job), passes_{Pass(job), Pass(job)} {
  reader.ShareWith(group);
  if (group.size() > 1) shuffler_.emplace(job, group);
}

PassFeed::~PassFeed() { reader_.Abandon(); }

Status PassFeed::Read(PassLimit limit, std::optional<Pass::Shuffling> shuffling, Pass* pass) {
  PSCTL_TRY(reader_.Read(limit, shuffler_ ? &unshuffled_ : pass));
  if (shuffler_) return shuffler_->Shuffle(unshuffled_, shuffling, reader_.cancelled(), pass);
  if (shuffling) pass->Shuffle(*shuffling);
  return {};
}

void PassFeed::Start(PassLimit limit, std::optional<Pass::Shuffling> shuffling) {
  current_ = 1 - current_;
  is_read_ = false;
  reading_ = std::async(std::launch::async, [=, this] {
    Status status = Read(limit, shuffling, &passes_[current_]);
    is_read_ = status.ok();
    return status;
  });
}

Result<const Pass*> PassFeed::Wait() {
  if (reading_.valid()) PSCTL_TRY(reading_.get());
  return &passes_[current_];
}

}  // namespace psctl
