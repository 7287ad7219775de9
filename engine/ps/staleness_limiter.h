#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace psctl {

// Bounds staleness: no worker may get more than `bound` pushes ahead of the slowest worker that is
// still in the same phase run.
class StalenessLimiter {
 public:
  StalenessLimiter(size_t workers, uint64_t bound) : bound_(bound), clocks_(workers) {
    counts_[0] = workers;
  }

  // Records a push. Returns whether the slowest clock has advanced, which may unblock others.
  bool CountPush(size_t worker) { return Move(worker, clocks_[worker] + 1); }
  // Records the end of a worker's phase run. The result is as for CountPush.
  bool EndPhaseRun(size_t worker) {
    return Move(worker, (clocks_[worker] / kPhaseRun + 1) * kPhaseRun);
  }

  bool MayGoOn(size_t worker) const { return clocks_[worker] - counts_.begin()->first <= bound_; }

 private:
  // A worker's clock is the number of phase runs that it has finished, times this, plus its pushes
  // in the current one.
  static constexpr uint64_t kPhaseRun = uint64_t{1} << 32;

  bool Move(size_t worker, uint64_t clock) {
    const uint64_t slowest = counts_.begin()->first;
    ++counts_[clock];
    if (--counts_[clocks_[worker]] == 0) counts_.erase(clocks_[worker]);
    clocks_[worker] = clock;
    return counts_.begin()->first != slowest;
  }

  const uint64_t bound_;
  std::vector<uint64_t> clocks_;
  std::map<uint64_t, size_t> counts_;  // How many workers have each clock.
};

}  // namespace psctl
