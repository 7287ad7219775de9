#include "engine/publish/gate_series.h"

#include <algorithm>
#include <cmath>

namespace psctl {

double Observation::WeightOf(uint64_t count) {
  constexpr double kFullWeightCount = 50;
  return std::min(1.0, static_cast<double>(count) / kFullWeightCount);
}

Observation Observation::OfShare(PassProfile::Share share) {
  const auto whole = static_cast<double>(share.whole);
  // Anscombe's correction keeps the noise right near 0 and 1.
  const double corrected = (static_cast<double>(share.part) + 0.375) / (whole + 0.75);
  return {2 * std::asin(std::sqrt(corrected)), 1 / whole, WeightOf(share.whole)};
}

double UsualShare(const GateSeries& series) { return std::pow(std::sin(series.mean() / 2), 2); }

double Deviation(const GateSeries& series, const Observation& observation) {
  // The prior spread after one pass. It shrinks as the series gathers its own evidence.
  constexpr double kFirstSpread = 0.3;
  if (series.count() == 0) return 0;
  const double variance = std::max(0.0, series.variance() - series.noise()) + observation.noise +
                          series.noise() / series.count() +
                          std::pow(kFirstSpread / series.count(), 2);
  return (observation.value - series.mean()) / std::sqrt(variance);
}

void AddObservation(const Observation& observation, double memory, GateSeries* series) {
  const double count = series->count() + observation.weight;
  const double share = observation.weight / count;
  const double difference = observation.value - series->mean();
  series->set_count(std::min(count, memory));
  series->set_mean(series->mean() + share * difference);
  series->set_variance((1 - share) * (series->variance() + share * difference * difference));
  series->set_noise(series->noise() + share * (observation.noise - series->noise()));
}

}  // namespace psctl
