#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/table/sharding.h"
#include "engine/table/sorted_run.h"

namespace psctl {

// The rows of a table on disk. Each shard is a small log-structured merge tree: a list of sorted
// runs, in which a key's newest row counts, and an absent row hides the older ones.
//
// Thread-safe, except that only one thread at a time may change a given shard.
class DiskRows {
 public:
  struct Run {
    std::shared_ptr<const SortedRun> rows;
    // The flags that its rows have lost since it was written. This lets a save mark rows as saved
    // without writing them again.
    uint16_t cleared_flags = 0;

    bool HasAny(uint16_t flags) const { return (rows->flags() & ~cleared_flags & flags) != 0; }
  };
  using Runs = std::vector<Run>;  // Oldest first.

  // `files` must outlive this. The filters and indexes of a shard get about `shard_bytes` of
  // memory.
  DiskRows(FileSystem& files, std::string directory, const RowLayout& layout, size_t shard_bytes);

  // Adds to `found` the rows of those `keys` that have one, in any order. It asks the disk for all
  // their pages at once.
  Status Find(std::span<const uint64_t> keys, RowList* found);

  Runs RunsOf(size_t shard) const;
  void SetRuns(size_t shard, Runs runs);

  // Adds each key's newest row in `runs` to `rows`, in the order of the keys, even if it is absent.
  Status Read(std::span<const Run> runs, RowList* rows) const;

  // Writes a run for a shard of about `shard_rows` rows. REQUIRES: `rows` is sorted by key.
  Result<Run> Write(RowList& rows, size_t shard_rows);

  // Merges the shard's newest runs, if it has enough of a similar size. So a shard has a number of
  // runs that is logarithmic in its size, and they take at most twice the room of its rows.
  Status Compact(size_t shard);

 private:
  template <typename Visit>
  Status Merge(std::span<const Run> runs, Visit visit) const;
  double BitsPerKey(size_t shard_rows) const;

  const PackedLayout layout_;
  const size_t shard_bytes_;
  PageFile file_;

  mutable Mutex mutex_;
  // A lookup holds on to a shard's list while it reads, so a list is replaced and never changed.
  std::vector<std::shared_ptr<const Runs>> shards_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
