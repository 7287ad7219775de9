#pragma once

#include <deque>
#include <string>
#include <thread>

#include "engine/table/disk_rows.h"
#include "engine/table/table_state.h"

namespace psctl {

// Makes a table's rows in memory a cache of rows on disk. Threads of its own fetch the rows that
// training will need, and write back and drop those that it has not used lately.
class RowCache {
 public:
  struct Options {
    FileSystem& files;
    std::string directory;
    // For the whole table: each shard gets an equal share, whichever server holds it. A quarter is
    // for the filters and indexes of the rows on disk.
    uint64_t bytes;
  };

  // How many rows a cache of that size holds.
  static uint64_t Capacity(const RowLayout& layout, uint64_t bytes);

  // The references must outlive the cache.
  RowCache(TableState& state, const Accessor& accessor, const Options& options);
  ~RowCache();

  // Fetches the rows that `lookup` lacks, so that each key has one, if only an absent one, and
  // marks all as used. `lock` holds the table's mutex, and may be released meanwhile.
  Status Complete(MutexLock& lock, ResidentRows::Lookup* lookup);

  // Whether a shard is above its share, so that training must wait for TableState::changed.
  // REQUIRES: the table's mutex is held.
  bool IsOverfull() const { return overfull_ > 0; }

  // The rest must be called without the table's mutex.

  // Has the rows of these keys fetched soon. If more are waiting than would fit, the oldest
  // requests are dropped.
  void Prefetch(std::span<const uint64_t> keys);

  // Applies a sweep to the rest of its next shard, on disk and in memory, and hands that shard out.
  // REQUIRES: it is the sweep's turn.
  Result<SweptShard> SweepNext(Sweep& sweep);

  // Puts rows straight on disk. REQUIRES: the shard is empty, and `rows` is sorted by key.
  Status Load(size_t shard, RowList& rows);

 private:
  // The result of applying a sweep to a shard's rows on disk, in which it does not show yet.
  struct SweptRuns {
    DiskRows::Runs runs;
    SweptShard output;
    std::vector<uint64_t> evicted = {};
  };

  size_t RowsToStartDropping(size_t shard) const;
  void Admit(uint64_t key, uint16_t flags, const void* head, const void* tail);
  void Admit(std::span<const uint64_t> missing, RowList& found);
  void Touch(Row& row) const;
  Status AwaitFetches(MutexLock& lock, ResidentRows::Lookup* lookup);
  void Run();
  Status Fetch(const std::vector<uint64_t>& keys);
  Status MakeRoom(size_t shard);
  uint16_t TicksSinceUse(const Row& row) const {
    return static_cast<uint16_t>(clock_ - row.last_use);
  }
  uint32_t AgeOf(const Row& row) const;
  uint32_t AgeToDrop(size_t shard);
  Status Spill(size_t shard);
  Result<SweptRuns> SweepRuns(const Sweep& sweep, size_t shard, bool whole);

  TableState& state_;
  const Accessor& accessor_;
  const PackedLayout layout_;
  const size_t shard_capacity_;
  DiskRows disk_;
  // Held to change a shard on disk, and taken before the table's mutex.
  std::vector<Mutex> disk_mutexes_;

  // The table's mutex guards the fields from here on.
  CondVar work_;
  bool closing_ = false;
  std::deque<std::vector<uint64_t>> wanted_;
  size_t wanted_keys_ = 0;
  uint64_t fetches_begun_ = 0;
  uint64_t fetches_ended_ = 0;
  std::vector<size_t> crowded_;  // The shards from which rows are to be dropped.
  std::bitset<kShards> is_crowded_;
  size_t overfull_ = 0;           // How many shards are above their capacity.
  std::vector<uint64_t> sweeps_;  // For each shard, how many sweeps it has had.
  size_t next_to_spill_ = 0;
  uint64_t clock_ = 1;  // A row keeps only its low bits.
  // For each shard, the latest last use of a row that has been dropped.
  std::vector<uint64_t> last_dropped_;
  uint64_t admitted_since_tick_ = 0;

  std::vector<std::jthread> threads_;
};

}  // namespace psctl
