#pragma once

#include "engine/inference/mapped_table.h"

namespace psctl {

// All the tables of a mapped model. They remember the first damage that is found in their files.
// Any number of threads may call the const methods, while one thread calls the others.
class MappedTables {
 public:
  // REQUIRES: `whole` is not a delta.
  static Result<std::unique_ptr<MappedTables>> Open(FileSystem& files, const StoredModel& whole);

  // Verifies and adds a delta. A failure leaves the earlier versions as they were.
  Status AddDelta(FileSystem& files, const StoredModel& delta);

  // These are as in MappedTable.
  MappedTable::Sources Locate(size_t table, std::span<const uint64_t> keys, size_t deltas) const {
    return tables_[table]->Locate(keys, deltas);
  }
  Result<size_t> Pull(size_t table, std::span<const uint64_t> keys,
                      const MappedTable::Sources& sources, float* out) const;
  std::optional<uint64_t> CountKeys(size_t table) const { return tables_[table]->size(); }
  Status VerifyBase();
  void NoticeChangedFiles(FileSystem& files) const;

  // As MappedTable::CheckMore, but a failure only sets damage(), and ends the work.
  bool CheckMore();

  // The first failure to read the files, if there has been one. Lookups that do not need the
  // damaged records still succeed, but no delta can be added.
  Status damage() const;

 private:
  MappedTables() = default;

  // Returns `status`.
  Status NoteDamage(Status status) const;

  std::vector<std::unique_ptr<MappedTable>> tables_;
  size_t deltas_ = 0;
  uint64_t mappings_ = 0;
  uint64_t max_mappings_ = 0;

  mutable Mutex mutex_;
  mutable Status damage_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
