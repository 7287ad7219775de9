#pragma once

#include <array>
#include <atomic>
#include <future>

#include "engine/input/pass_source.h"
#include "engine/input/row_shuffler.h"

namespace psctl {

// Prefetches the next pass on its own thread while the current one is in use. So two passes are in
// memory, however long the input is. With several trainers there is a third, which waits to be
// shuffled among them.
class PassFeed {
 public:
  // All must outlive the feed, and nothing else may use `reader` or `group` meanwhile. Every member
  // of the group has a feed, and makes the same calls.
  PassFeed(PassSource& reader, const Job& job, Group& group);

  ~PassFeed();

  // Starts to read a pass. This overwrites the pass before the one that Wait last returned.
  // REQUIRES: Wait has been called since the last Start.
  void Start(PassLimit limit, std::optional<Pass::Shuffling> shuffling = std::nullopt);

  // Returns this trainer's share of the pass that was last started. Its total() is 0 at the end of
  // the input, and when an online job's time splits have no rows.
  Result<const Pass*> Wait();

  // Waits for up to that long, and returns whether Wait would return at once.
  bool WaitFor(std::chrono::seconds patience) const {
    return !reading_.valid() || reading_.wait_for(patience) == std::future_status::ready;
  }

  // Returns that pass if it has been read, or else null. Other threads may call this between Start
  // and the next Start.
  const Pass* Peek() const { return is_read_ ? &passes_[current_] : nullptr; }

 private:
  Status Read(PassLimit limit, std::optional<Pass::Shuffling> shuffling, Pass* pass);

  PassSource& reader_;
  std::optional<RowShuffler> shuffler_;
  Pass unshuffled_;
  std::array<Pass, 2> passes_;
  size_t current_ = 0;
  std::atomic<bool> is_read_ = false;
  std::shared_future<Status> reading_;  // Last, so that its thread ends first.
};

}  // namespace psctl
