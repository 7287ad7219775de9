#pragma once

#include "engine/inference/change_index.h"
#include "engine/inference/mapped_rows.h"

namespace psctl {

// A model's table whose rows stay on disk: a mapped base, its mapped deltas, and an index in memory
// that says which of them has each key. Any number of threads may call the const methods, while one
// thread calls the others.
class MappedTable {
 public:
  // For each key, the base or delta that has its row if it has one.
  using Sources = std::vector<MappedRows*>;

  MappedTable(RowCodec codec, std::unique_ptr<MappedRows> base);

  // A lookup has two steps, so that no lock is held while it waits for the disk. This is the first,
  // and reads only memory. `deltas` says which version to read. REQUIRES: that many deltas have
  // been added, and until this returns, at most one more is added in whole or in part.
  Sources Locate(std::span<const uint64_t> keys, size_t deltas) const;

  // Writes out[keys.size()][pulled width], unless `out` is null, and returns how many of the keys
  // have rows. A key without a row reads as zeros.
  Result<size_t> Pull(std::span<const uint64_t> keys, const Sources& sources, float* out) const;

  // The time does not depend on the size of the table. After a failure, the earlier versions can
  // still be read, but no delta may be added. REQUIRES: fewer than ChangeIndex::kMaxDeltas have
  // been.
  Status AddDelta(std::unique_ptr<MappedRows> delta);

  // Only the base can tell whether a delta's key is new, so keys are counted by CheckMore. Returns
  // the count of the last version that it has counted, if there is one.
  std::optional<uint64_t> size() const;

  // Verifies the whole base.
  Status VerifyBase();

  // Does some milliseconds of the work that lookups need not wait for: counting the keys, and
  // verifying the records that have not been used yet. Returns whether there was any.
  Result<bool> CheckMore();

  // Calls MappedRows::NoticeChangedFiles for the base, and for a few of the deltas in turn.
  void NoticeChangedFiles(FileSystem& files) const;

 private:
  // A count of the keys of one version, which goes through the shards in order.
  struct Count {
    size_t first_delta = 1;  // Earlier deltas were covered by earlier counts.
    size_t last_delta = 0;
    size_t next_shard = 0;
    uint64_t live_keys = 0;    // The keys whose row is in one of the version's deltas.
    uint64_t hidden_keys = 0;  // The keys of the base that those deltas change or delete.
  };

  Result<size_t> PullGroup(std::span<const uint64_t> keys, MappedRows* const* sources,
                           float* out) const;
  Result<bool> CountMore();
  Result<bool> VerifyMore();
  MappedRows& Layer(size_t number) const;
  size_t CountLayers() const;

  const RowCodec codec_;

  mutable SharedMutex mutex_;  // Never held while a file is read.
  // The base, and then the deltas. None is ever removed.
  std::vector<std::unique_ptr<MappedRows>> layers_ PSCTL_GUARDED_BY(mutex_);
  std::vector<ChangeIndex> changes_ PSCTL_GUARDED_BY(mutex_);  // By shard. Empty without deltas.
  std::optional<uint64_t> size_ PSCTL_GUARDED_BY(mutex_);

  mutable std::atomic<bool> is_cold_ = false;  // Whether recent lookups have waited for the disk.
  mutable std::atomic<size_t> deltas_examined_ = 0;
  mutable std::atomic<bool> has_changed_files_ = false;

  Count count_;
  size_t next_layer_ = 0;  // With next_record_, the next record that CheckMore verifies.
  size_t next_record_ = 0;
};

}  // namespace psctl
