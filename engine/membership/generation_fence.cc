#include "engine/membership/generation_fence.h"

#include <algorithm>

namespace psctl {

uint64_t GenerationFence::newest() const {
  const MutexLock lock(mutex_);
  return newest_;
}

Status GenerationFence::Check(uint64_t generation) const {
  if (generation >= oldest_live_) return {};
  const MutexLock lock(mutex_);
  return Unavailable("{}", reason_);
}

Status GenerationFence::Begin(uint64_t generation) {
  const MutexLock lock(mutex_);
  if (generation < oldest_live_) return Unavailable("{}", reason_);
  oldest_live_ = newest_ = generation;
  reason_ = "a later generation has begun";
  return {};
}

void GenerationFence::End(uint64_t generation, const std::string& reason) {
  const MutexLock lock(mutex_);
  if (generation < oldest_live_) return;
  newest_ = std::max(newest_, generation);
  reason_ = reason;
  oldest_live_ = generation + 1;
}

}  // namespace psctl
