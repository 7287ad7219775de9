#include "engine/job/label_scale.h"

#include <algorithm>
#include <cmath>

namespace psctl {

LabelScale LabelScale::OfMoments(const std::vector<double>& sample) {
  if (sample.empty()) return {};
  const auto count = static_cast<double>(sample.size());
  // Summing differences keeps the digits of labels that share a large offset.
  double sum = 0;
  for (const double label : sample) sum += label - sample[0];
  const double mean = sample[0] + sum / count;
  double squares = 0;
  for (const double label : sample) squares += (label - mean) * (label - mean);
  const double deviation = std::sqrt(squares / count);
  if (deviation > 0) return {mean, deviation};
  // The size of a constant label is the only hint of its unit.
  return {mean, mean != 0 ? std::abs(mean) : 1};
}

LabelScale LabelScale::OfBulk(std::vector<double> sample) {
  // The distance between these two quantiles of a normal distribution, in standard deviations.
  constexpr double kNormalRange = 2.5631;
  if (sample.empty()) return {};
  std::ranges::sort(sample);
  const double low = sample[sample.size() / 10];
  const double high = sample[sample.size() - 1 - sample.size() / 10];
  const double spread = (high - low) / kNormalRange;
  if (spread == 0) return OfMoments(sample);
  for (double& label : sample) label = std::clamp(label, low, high);
  return {OfMoments(sample).center, spread};
}

bool LabelScale::IsSound() const {
  return std::isfinite(center) && std::isfinite(spread) && spread > 0;
}

std::optional<double> FindOutlierBound(std::vector<double> sample) {
  // Only the labels above the median count, since most labels may be 0.
  constexpr size_t kLabelsPerOutlier = 500;
  if (sample.empty()) return std::nullopt;
  std::ranges::sort(sample);
  const double median = sample[sample.size() / 2];
  const auto above = static_cast<size_t>(sample.end() - std::ranges::upper_bound(sample, median));
  const double bound = sample[sample.size() - 1 - above / kLabelsPerOutlier];
  double excess = 0;
  double rest = 0;
  for (const double label : sample) {
    excess += std::max(label - bound, 0.0);
    rest += std::abs(std::min(label, bound) - median);
  }
  return excess > rest ? std::optional(bound) : std::nullopt;
}

}  // namespace psctl
