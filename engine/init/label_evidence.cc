#include "engine/init/label_evidence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/base/hash.h"
#include "engine/base/status.h"

namespace psctl {
namespace {

constexpr double kLeastRows = 10;  // The rows of each label that a verdict needs.

struct Rate {
  void Add(const Rate& other) {
    rows += other.rows;
    positives += other.positives;
  }

  double rows = 0;
  double positives = 0;
};

// One Rate for each of a column's values, and a last Rate for the rows without a value.
using Rates = std::vector<Rate>;

// If `half` is 0 or 1, only that pseudo-random half of the rows is counted.
Rates RatesOf(const SampledColumn& column, SampledLabels labels,
              std::optional<uint64_t> half = {}) {
  Rates rates(column.values.size() + 1);
  for (size_t row = 0; row < labels.size(); ++row) {
    if (half && Mix(row) % 2 != *half) continue;
    rates[std::min<size_t>(column.codes[row], column.values.size())].Add({1, 1.0 * labels[row]});
  }
  return rates;
}

Rate Sum(std::span<const Rate> rates) {
  Rate sum;
  for (const Rate& rate : rates) sum.Add(rate);
  return sum;
}

// The AUC of predicting scores[i] for every row that has value i.
double AucOf(const Rates& rates, std::span<const double> scores) {
  const std::vector<uint32_t> order = AscendingOrder(scores);
  double pairs = 0;
  double negatives_below = 0;
  for (size_t i = 0; i < order.size();) {
    Rate tied;
    for (const double score = scores[order[i]]; i < order.size() && scores[order[i]] == score;
         ++i) {
      tied.Add(rates[order[i]]);
    }
    pairs += tied.positives * (negatives_below + (tied.rows - tied.positives) / 2);
    negatives_below += tied.rows - tied.positives;
  }
  const double all_pairs = Sum(rates).positives * negatives_below;
  return all_pairs > 0 ? pairs / all_pairs : 0.5;
}

// The AUC of predicting each value's label rate. The rates are learnt on one half of the rows and
// measured on the other; otherwise any column of rare ids would seem to predict the label.
double AucOfValues(const SampledColumn& column, SampledLabels labels, double mean) {
  std::vector<double> scores;
  for (const Rate& rate : RatesOf(column, labels, 0)) {
    scores.push_back((rate.positives + mean) / (rate.rows + 1));
  }
  return AucOf(RatesOf(column, labels, 1), scores);
}

// The AUC of using the number, or its negation, as the score. Rows without a number are ranked
// lowest or highest, whichever scores better.
double AucOfNumbers(const Rates& rates, std::span<const double> numbers) {
  std::vector<double> scores(numbers.begin(), numbers.end());
  scores.push_back(0);
  double best = 0;
  for (const double place : {-HUGE_VAL, HUGE_VAL}) {
    scores.back() = place;
    const double auc = AucOf(rates, scores);
    best = std::max({best, auc, 1 - auc});
  }
  return best;
}

// A chi-squared test of whether the label rate differs among up to 16 ranges of the numbers.
// Returns the excess over chance, in standard deviations.
double TrendOf(const Rates& rates, const std::vector<uint32_t>& order, Rate all) {
  constexpr double kRanges = 16;
  const double mean = all.positives / all.rows;
  double chi_square = 0;
  double ranges = 0;
  Rate range;
  for (const uint32_t value : order) {
    range.Add(rates[value]);
    if (range.rows < all.rows / kRanges) continue;
    chi_square +=
        std::pow(range.positives - mean * range.rows, 2) / (range.rows * mean * (1 - mean));
    ++ranges;
    range = {};
  }
  return (chi_square - ranges) / std::sqrt(2 * ranges);
}

// Returns evidence of a leak if nearly all negative rows have the same value, and at least `share`
// of the rows with any other value are positive.
std::optional<std::string> FollowsPositives(const Rates& rates, double share) {
  const Rate all = Sum(rates);
  const Rate usual = *std::ranges::max_element(
      rates, {}, [](const Rate& rate) { return rate.rows - rate.positives; });
  const Rate others = {all.rows - usual.rows, all.positives - usual.positives};
  const bool no_chance = others.positives * std::log(all.positives / all.rows) < std::log(1e-9);
  if (others.positives < kLeastRows || others.positives < share * others.rows || !no_chance ||
      usual.rows - usual.positives < 0.99 * (all.rows - all.positives)) {
    return std::nullopt;
  }
  return fmt::format("{} of the {} rows without its usual value are positive", others.positives,
                     others.rows);
}

}  // namespace

std::vector<uint32_t> AscendingOrder(std::span<const double> numbers) {
  std::vector<uint32_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [numbers](uint32_t i) { return numbers[i]; });
  return order;
}

std::optional<std::string> FindLeak(const SampledColumn& column, std::span<const double> numbers,
                                    SampledLabels labels) {
  constexpr double kLeakingAuc = 0.99;
  const Rates rates = RatesOf(column, labels);
  const Rate all = Sum(rates);
  const double mean = all.positives / all.rows;
  if (std::min(all.positives, all.rows - all.positives) < kLeastRows) return std::nullopt;
  const double auc = std::max(AucOfValues(column, labels, mean),
                              numbers.empty() ? 0 : AucOfNumbers(rates, numbers));
  if (auc >= kLeakingAuc) return fmt::format("by itself, it has an AUC of {:.3f}", auc);

  // A purchase or a dwell time follows only some clicks, but never occurs without a click.
  return FollowsPositives(rates, 0.99);
}

std::optional<std::string> SuspectLeak(const SampledColumn& column, SampledLabels labels) {
  const Rates rates = RatesOf(column, labels);
  const Rate all = Sum(rates);
  const double mean = all.positives / all.rows;
  const Rate filled = Sum(std::span(rates).first(column.values.size()));
  if (filled.positives == 0 && filled.rows * mean >= 50) {
    return fmt::format("all of the {} rows in which it has a value are negative", filled.rows);
  }
  return mean < 0.5 ? FollowsPositives(rates, 0.9) : std::nullopt;
}

OrderEvidence MeasureOrder(const SampledColumn& column, std::span<const double> numbers,
                           SampledLabels labels) {
  constexpr double kSignificant = 4;  // Standard deviations.
  const Rates rates = RatesOf(column, labels);
  const Rate all = Sum(std::span(rates).first(numbers.size()));
  const double mean = all.positives / all.rows;
  if (mean == 0 || mean == 1) return OrderEvidence::kNone;

  // Each value's label rate gives a z-score, whose variance is 1 if the value has no effect. The
  // excess of the squared scores measures the values' total effect, and the products of
  // neighbouring scores measure the part that neighbours share.
  const std::vector<uint32_t> order = AscendingOrder(numbers);
  double squares = 0;
  double products = 0;
  double repeated = 0;
  double previous = 0;
  for (const uint32_t value : order) {
    const Rate& rate = rates[value];
    const double score =
        (rate.positives - mean * rate.rows) / std::sqrt(rate.rows * mean * (1 - mean));
    products += score * std::exchange(previous, score);
    if (rate.rows < 2) continue;
    // Subtract each row's own contribution to the square, so that one positive among a few rows
    // does not count as an effect.
    const double own =
        rate.positives * (1 - mean) / mean + (rate.rows - rate.positives) * mean / (1 - mean);
    squares += score * score - own / rate.rows;
    ++repeated;
  }
  const double noise = std::sqrt(static_cast<double>(order.size()));
  if (products > kSignificant * noise && products > squares / 3) return OrderEvidence::kOrdered;
  // Require several values: with only a few, even a linear trend often has neighbours on opposite
  // sides of the mean.
  if (squares > kSignificant * std::sqrt(2 * repeated) && order.size() >= 8 &&
      products + 2 * noise < squares / 3) {
    return OrderEvidence::kUnordered;
  }
  const bool has_trend = order.size() >= 100 && TrendOf(rates, order, all) > 2 * kSignificant;
  return has_trend && repeated < static_cast<double>(order.size()) / 2 ? OrderEvidence::kOrdered
                                                                       : OrderEvidence::kNone;
}

}  // namespace psctl
