#pragma once

#include <array>
#include <atomic>

#include "engine/base/logger.h"
#include "engine/http/metrics_page.h"

namespace psctl {

// Counts load shedding: the requests and connections that a server drops to protect itself.
class ShedCounts {
 public:
  enum class Reason { kOverload, kAbandoned, kMemory, kTimeout, kConnections };

  // Count and AddTo are thread-safe.
  void Count(Reason reason) { ++counts_[static_cast<size_t>(reason)]; }
  void AddTo(MetricsPage* page) const;

  // Logs the counts since the last warning, at most once per reason every ten seconds. `now` is
  // from Clock::Now, or is infinity to log everything that remains. Call it from one thread at a
  // time.
  void Log(double now, Logger& logger);

 private:
  static constexpr size_t kReasons = 5;

  std::array<std::atomic<uint64_t>, kReasons> counts_ = {};
  std::array<uint64_t, kReasons> logged_counts_ = {};
  std::array<double, kReasons> logged_times_ = {};
};

}  // namespace psctl
