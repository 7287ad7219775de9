#pragma once

#include <algorithm>
#include <thread>

#include "engine/base/clock.h"

namespace psctl {

// Paces a loop that polls a library for a result. Pause only yields at first, and later sleeps for
// a small fraction of the time waited so far.
class Backoff {
 public:
  double waited() const { return clock_.Now() - started_; }

  void Pause() const {
    const double seconds = waited();
    if (seconds < kBusySeconds) return std::this_thread::yield();
    clock_.Sleep(std::min(seconds / 50, 0.005));
  }

 private:
  // Most exchanges finish sooner than a sleeping thread could wake. Spinning for longer would take
  // a core from the thread that reads the next pass.
  static constexpr double kBusySeconds = 0.0005;

  const SystemClock clock_ = {};
  const double started_ = clock_.Now();
};

}  // namespace psctl
