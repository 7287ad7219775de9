#pragma once

#include <atomic>
#include <string>

#include "engine/base/mutex.h"
#include "engine/base/status.h"

namespace psctl {

// Tracks which generations a server may still serve. Generation numbers only grow, so a stale
// request from a suspended or replaced process is recognized however late it arrives. Thread-safe.
class GenerationFence {
 public:
  // The highest generation that has begun or ended here, or 0.
  uint64_t newest() const;

  // Fails, as kUnavailable, if that generation has ended.
  Status Check(uint64_t generation) const;

  // Like Check, but on success also ends all earlier generations.
  Status Begin(uint64_t generation);

  // Ends `generation` and all earlier generations. Their requests are refused with `reason`.
  void End(uint64_t generation, const std::string& reason);

 private:
  mutable Mutex mutex_;
  std::atomic<uint64_t> oldest_live_ = 0;  // Written under mutex_, but Check reads it without.
  uint64_t newest_ PSCTL_GUARDED_BY(mutex_) = 0;
  std::string reason_ PSCTL_GUARDED_BY(mutex_);
};

}  // namespace psctl
