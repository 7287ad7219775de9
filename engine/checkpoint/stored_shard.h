#pragma once

#include <span>
#include <vector>

#include "engine/table/sweep.h"

namespace psctl {

// One shard of a table as a checkpoint has it: all of its rows, or a layer of changes to them.
struct StoredShard {
  // Points to the rows of `swept`, which must outlive the result.
  static StoredShard Of(SweptShard& swept);

  psctl_rows rows() const { return MakeRows(keys.size(), keys.data(), heads.data(), tails.data()); }

  bool whole = false;  // Whether it replaces all earlier layers.
  // To apply the changes, remove the deleted keys' rows first. Each of the rows then replaces the
  // one with its key, or else goes to the end. That keeps the order in which rows were created.
  std::vector<uint64_t> deleted;
  std::vector<uint64_t> keys;
  std::vector<void*> heads;
  std::vector<void*> tails;
  std::vector<uint8_t> flags;  // Those of Row::kStoredFlags.

  std::vector<uint64_t> unpublished_deletions;  // As in SweptShard. Each layer has them all.

  // The records that the heads and tails point into, if they were read from files.
  using Buffers = std::vector<std::vector<uint64_t>>;
  Buffers records;
};

// Returns one layer that has the effect of all of `layers`, which are oldest first.
// REQUIRES: there is at least one, and only the first may be whole.
StoredShard FoldLayers(std::vector<StoredShard> layers);

}  // namespace psctl
