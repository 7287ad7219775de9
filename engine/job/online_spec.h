// The settings of [online] and [publish].
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/job/timetable.h"

namespace psctl {

// Times are as in timetable.h.
struct OnlineSpec {
  Period PassAt(int64_t minute) const { return PeriodAt(minute, pass_minutes); }

  std::optional<int64_t> start;
  int64_t end = INT64_MAX;  // The midnight after the last day.
  int64_t split_minutes = 0;
  int64_t pass_minutes = 0;
  std::string done_marker;  // Empty if a time split is complete as soon as its folder exists.
  double poll_seconds = 0;
  std::optional<double> missing_after_seconds;
  double grace_seconds = 0;
  std::vector<Period> skip;
  bool replay = false;  // Whether to ignore how far the run of train.init_from has got.
};

struct GateSpec {
  bool HasBounds() const { return min_rows || min_auc || min_copc || max_copc || max_rmse; }

  bool uses_history = false;  // publish.gate. `accept_after_passes` and `accept` need it.
  uint64_t accept_after_passes = 0;
  std::vector<Period> accept;

  std::optional<uint64_t> min_rows;
  std::optional<double> min_auc;
  std::optional<double> min_copc;
  std::optional<double> max_copc;
  std::optional<double> max_rmse;
  uint64_t recovery_passes = 0;
};

struct PublishSpec {
  uint64_t every_passes = 0;  // Passes between deltas, or 0 to publish only bases.
  size_t after_phase = 0;
  size_t keep = 0;
  std::optional<std::string> to;  // A directory or URL to which the versions are copied.
  GateSpec gate;
};

}  // namespace psctl
