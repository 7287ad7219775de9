#pragma once

#include <algorithm>

namespace psctl {

// Says when a job without checkpoint.every_passes saves. Times are seconds on one clock.
class SaveSchedule {
 public:
  void NoteSave(double began, double ended) {
    last_ = ended;
    next_ = ended + std::clamp(kTrainingPerSave * (ended - began), kLeastSeconds, kMostSeconds);
  }

  bool IsDueBetweenPasses(double now) const { return now >= next_; }

  // The end of a pass suits any later job, so a pass gets the longest time to reach it.
  bool IsDueInPass(double now, double pass_began) const {
    return now >= std::max(pass_began, last_) + kMostSeconds;
  }

 private:
  static constexpr double kTrainingPerSave = 20;
  static constexpr double kLeastSeconds = 10;
  static constexpr double kMostSeconds = 60;  // This limits what a stop has to save.

  double last_ = 0;
  double next_ = 0;
};

}  // namespace psctl
