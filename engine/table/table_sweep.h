#pragma once

#include <memory>

#include "engine/table/row_cache.h"

namespace psctl {

// Drives a sweep that a SparseTable has begun. For one thread at a time, which need not be the
// table's. Later sweeps of the table wait for this one, shard by shard, and training waits if the
// copies that sweeps hold grow too large. So each sweep needs a thread that does not wait for
// those.
class TableSweep {
 public:
  // `cache` is null for a table in memory.
  TableSweep(TableState& state, RowCache* cache, std::shared_ptr<Sweep> sweep, bool may_hurry)
      : state_(&state), cache_(cache), sweep_(std::move(sweep)), may_hurry_(may_hurry) {}
  TableSweep(TableSweep&&) = default;

  ~TableSweep() { Abandon(); }

  // Sweeps the remaining shards, if any, and discards their results.
  void Abandon();

  // Sweeps the next shard, and returns its rows: a save's in the order of their creation, or by key
  // if the table is on disk, and a version's by key. REQUIRES: fewer than kShards calls so far.
  Result<SweptShard> Next();

  // Sweeps the remaining shards, for a sweep that yields nothing.
  Status Complete();

  // Makes a whole save yield only the changes of the shards that it has not reached, if the table
  // knows them. Any thread may call this.
  void Hurry();

 private:
  Result<SweptShard> Take();

  TableState* state_;
  RowCache* cache_;
  std::shared_ptr<Sweep> sweep_;  // Null once this has been moved from.
  bool may_hurry_;
};

}  // namespace psctl
