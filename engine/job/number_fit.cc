#include "engine/job/number_fit.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>
#include <utility>

namespace psctl {
namespace {

constexpr size_t kKnots = 64;

// A bin is an id, and one with fewer rows than this would learn mostly noise.
constexpr size_t kLeastRowsPerBin = 100;
constexpr size_t kLeastBins = 8;

// Like std::upper_bound, but without branches on x, which the processor could not predict.
size_t CountAtOrBelow(std::span<const double> ascending, double x) {
  if (ascending.empty()) return 0;
  const double* first = ascending.data();
  for (size_t size = ascending.size(); size > 1; size -= size / 2) {
    first += first[size / 2 - 1] <= x ? size / 2 : 0;
  }
  return first - ascending.data() + (*first <= x ? 1 : 0);
}

// Splits sorted numbers into at most `most` groups, and returns where each group ends. Equal
// numbers stay together. A value frequent enough to fill a group gets its own group, and the other
// values share the remaining groups evenly, so a column of mostly zeros still gets fine groups for
// its other values.
std::vector<size_t> GroupEnds(const std::vector<double>& sorted, size_t most, size_t least_size) {
  std::vector<size_t> runs;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::upper_bound(first, sorted.end(), *first);
    runs.push_back(end - std::exchange(first, end));
  }
  const auto is_common = [&](size_t run) { return run * most >= sorted.size(); };
  size_t groups_left = most;
  size_t numbers_left = sorted.size();
  for (const size_t run : runs) {
    groups_left -= is_common(run) ? 1 : 0;
    numbers_left -= is_common(run) ? run : 0;
  }
  std::vector<size_t> ends;
  size_t end = 0;
  for (size_t i = 0, size = 0; i + 1 < runs.size() && ends.size() + 1 < most; ++i) {
    end += runs[i];
    size += runs[i];
    const bool is_full = size >= least_size && size * groups_left >= numbers_left;
    if (!is_common(runs[i]) && !is_common(runs[i + 1]) && !is_full) continue;
    if (!is_common(runs[i])) {
      groups_left = std::max<size_t>(groups_left, 2) - 1;
      numbers_left -= size;
    }
    ends.push_back(end);
    size = 0;
  }
  ends.push_back(sorted.size());
  return ends;
}

// Adds `count` knots at each end, each `growth` times as far out as the last. Numbers outside the
// sample's range then still get distinct values, which matters when a file is sorted by them.
void AddTails(double distance, double growth, int count, NumberFit* fit) {
  constexpr double kRise = 0.25;
  const double low = fit->knots.front();
  const double high = fit->knots.back();
  for (int i = 0; i < count; ++i, distance *= growth) {
    if (high + distance > fit->knots.back()) {
      fit->knots.push_back(high + distance);
      fit->values.push_back(fit->values.back() + kRise);
    }
    if (low - distance < fit->knots.front()) {
      fit->knots.insert(fit->knots.begin(), low - distance);
      fit->values.insert(fit->values.begin(), fit->values.front() - kRise);
    }
  }
}

// Returns the midpoint, or `high` if rounding would make the midpoint equal `low`.
double Between(double low, double high) {
  const double middle = low + (high - low) / 2;
  return middle > low ? middle : high;
}

// A constant sample says nothing about the number's scale, so the knots are spaced by powers of
// ten.
NumberFit FitConstant(double constant, size_t max_bins) {
  NumberFit fit = {{constant}, {0}, {}};
  AddTails(1e-3, 10, 14, &fit);
  for (size_t i = 1; i < fit.knots.size() && fit.knots.size() <= max_bins; ++i) {
    fit.boundaries.push_back(Between(fit.knots[i - 1], fit.knots[i]));
  }
  return fit;
}

bool AscendsStrictly(const std::vector<double>& numbers) {
  return std::ranges::adjacent_find(numbers, std::greater_equal<>()) == numbers.end();
}

}  // namespace

NumberFit NumberFit::Of(std::vector<double> sample, size_t max_bins) {
  std::ranges::sort(sample);
  if (sample.empty() || sample.front() == sample.back()) {
    return FitConstant(sample.empty() ? 0 : sample.front(), max_bins);
  }
  NumberFit fit;
  size_t begin = 0;
  for (const size_t end : GroupEnds(sample, kKnots, 1)) {
    // The logit of a uniform rank has variance pi^2 / 3, which is scaled to 1 here. Rounding to
    // float keeps differences in the last digit of std::log between machines out of the model.
    const double rank = static_cast<double>(begin + end) / static_cast<double>(2 * sample.size());
    fit.knots.push_back(sample[(begin + end) / 2]);
    fit.values.push_back(
        static_cast<float>(std::log(rank / (1 - rank)) * std::numbers::sqrt3 / std::numbers::pi));
    begin = end;
  }
  AddTails((fit.knots.back() - fit.knots.front()) / 4, 4, 4, &fit);
  if (max_bins == 0) return fit;
  // A sample below kFullSample is all the data there is, so it gets proportionally fewer bins.
  const size_t bins =
      std::clamp(max_bins * sample.size() / kFullSample, std::min(max_bins, kLeastBins), max_bins);
  const std::vector<size_t> ends =
      GroupEnds(sample, bins, std::min(kLeastRowsPerBin, sample.size() / bins));
  for (size_t i = 0; i + 1 < ends.size(); ++i) {
    fit.boundaries.push_back(Between(sample[ends[i] - 1], sample[ends[i]]));
  }
  return fit;
}

float NumberFit::Scale(double x) const {
  const size_t above = CountAtOrBelow(knots, x);
  if (above == 0) return static_cast<float>(values.front());
  if (above == knots.size()) return static_cast<float>(values.back());
  const double share = (x - knots[above - 1]) / (knots[above] - knots[above - 1]);
  return static_cast<float>(values[above - 1] + share * (values[above] - values[above - 1]));
}

size_t NumberFit::Bin(double x) const { return CountAtOrBelow(boundaries, x); }

bool NumberFit::IsSound(size_t max_bins) const {
  const auto all_finite = [](const std::vector<double>& numbers) {
    return std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); });
  };
  return !knots.empty() && knots.size() == values.size() &&
         boundaries.size() < std::max<size_t>(max_bins, 1) && all_finite(knots) &&
         all_finite(values) && all_finite(boundaries) && AscendsStrictly(knots) &&
         AscendsStrictly(boundaries);
}

}  // namespace psctl
