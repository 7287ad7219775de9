#include "engine/table/table_sweep.h"

#include <algorithm>

namespace psctl {

void TableSweep::Abandon() {
  if (sweep_ == nullptr) return;
  sweep_->abandoned = true;
  static_cast<void>(Complete());  // The table keeps any failure.
}

Result<SweptShard> TableSweep::Take() {
  MutexLock lock(state_->mutex, state_->queue);
  while (state_->failure.ok() && !state_->sweeps.IsTurnOf(*sweep_)) state_->changed.Wait(lock);
  PSCTL_TRY(state_->failure);
  if (cache_ != nullptr) {
    lock.Unlock();
    auto swept = cache_->SweepNext(*sweep_);
    lock.Lock();
    PSCTL_TRY(state_->Fail(swept.status()));
    return swept;
  }
  PSCTL_TRY(state_->Fail(state_->sweeps.Finish(*sweep_, sweep_->taken)));
  state_->changed.SignalAll();
  return state_->sweeps.Take(*sweep_);
}

Result<SweptShard> TableSweep::Next() {
  PSCTL_ASSIGN(SweptShard swept, Take());
  swept.rows.Sort();
  if (swept.whole) swept.size = swept.rows.size();
  return swept;
}

Status TableSweep::Complete() {
  while (sweep_->taken < kShards) PSCTL_TRY(Take().status());
  return {};
}

// The shard that is next may be half swept already, so it stays whole.
void TableSweep::Hurry() {
  const MutexLock lock(state_->mutex, state_->queue);
  if (may_hurry_) sweep_->whole_shards = std::min(sweep_->whole_shards, sweep_->taken + 1);
}

}  // namespace psctl
