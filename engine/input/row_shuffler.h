#pragma once

#include <optional>
#include <vector>

#include "engine/collective/group.h"
#include "engine/input/pass.h"

namespace psctl {

// Moves the rows of a pass from the trainers that read them to the trainers that train on them.
//
// The rows get the order that a lone trainer would give them. Each trainer in turn gets the next
// batch for each of its workers, so a sync step has the same rows however the workers are spread
// over processes. With train.shuffle_by, the hash of a row's value chooses its trainer instead.
class RowShuffler {
 public:
  // `job` and `group` must outlive the shuffler.
  RowShuffler(const Job& job, Group& group)
      : job_(job), group_(group), buckets_(group.size(), Bucket(job)) {}

  // `read` is from a PassReader that shares its files with the group.
  Status Shuffle(const Pass& read, std::optional<Pass::Shuffling> shuffling,
                 const Group::Cancelled& cancelled, Pass* shuffled);

 private:
  // The rows that one trainer sends to another, in the pass's order.
  struct Bucket {
    explicit Bucket(const Job& job) : rows(job) {}

    Rows rows;
    std::vector<uint32_t> turns;      // Each row's position in training order.
    std::vector<uint32_t> positions;  // Each row's position in the input.
  };

  Result<Group::Messages> Split(const Pass& read, std::optional<Pass::Shuffling> shuffling);
  Status Collect(Group::Messages messages, Pass* shuffled);

  const Job& job_;
  Group& group_;

  // One bucket per trainer, first for the rows to send to it, and then for the rows received from
  // it. This trainer's own bucket is never sent. The memory is reused between passes.
  std::vector<Bucket> buckets_;
};

}  // namespace psctl
