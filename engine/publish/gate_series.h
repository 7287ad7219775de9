// The statistics behind the gate: how far a pass lies from the passes before it.
#pragma once

#include "engine/checkpoint/manifest.pb.h"
#include "engine/publish/pass_profile.h"

namespace psctl {

using GateSeries = proto::GateHistory::Series;

// One pass's value of a measure.
struct Observation {
  // A share p is observed as 2 asin(sqrt(p)), whose noise is about 1 / n whatever p is.
  // REQUIRES: share.whole > 0
  static Observation OfShare(PassProfile::Share share);

  // The weight of a value that was measured on `count` rows or ids.
  static double WeightOf(uint64_t count);

  double value = 0;
  double noise = 0;   // The sampling variance that follows from the pass's size.
  double weight = 1;  // Below 1 for a pass too small to be informative.
};

// Returns the series' usual share. REQUIRES: its observations come from OfShare.
double UsualShare(const GateSeries& series);

// Returns how many standard deviations the observation is above the series' mean, or 0 for an empty
// series. The variance includes the sampling noise of both, the spread between passes, and a term
// for the uncertainty of that spread in a short series.
double Deviation(const GateSeries& series, const Observation& observation);

// Updates the running statistics. Once the series has `memory` passes, each new pass displaces an
// average one.
void AddObservation(const Observation& observation, double memory, GateSeries* series);

}  // namespace psctl
