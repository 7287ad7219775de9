#pragma once

#include <array>
#include <map>

#include "engine/base/mutex.h"
#include "engine/http/metrics_page.h"

namespace psctl {

// Counts a server's requests. Thread-safe.
class Traffic {
 public:
  // `route` must be one of a small set of plain words, and must outlive this object.
  void CountRequest(std::string_view route, int status);
  void CountScores(size_t rows, double seconds);

  void AddTo(MetricsPage* page) const;

 private:
  static constexpr std::array kBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                         0.025,  0.05,    0.1,    0.25,  1.0,    5.0};

  mutable Mutex mutex_;
  std::map<std::pair<std::string_view, int>, uint64_t> requests_ PSCTL_GUARDED_BY(mutex_);
  uint64_t rows_ PSCTL_GUARDED_BY(mutex_) = 0;
  // Histogram counts for each bound, then for +Inf.
  std::array<uint64_t, kBounds.size() + 1> durations_ PSCTL_GUARDED_BY(mutex_) = {};
  double seconds_ PSCTL_GUARDED_BY(mutex_) = 0;
};

}  // namespace psctl
