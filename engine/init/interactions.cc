#include "engine/init/interactions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

namespace psctl {
namespace {

struct GroupTotal {
  double sum = 0;
  double rows = 0;
};

// For each row, the mean of `x` over the other rows with its key, and one more row that has
// `prior`.
template <typename Key, typename Values>
std::vector<double> MeansOfOthers(const std::vector<Key>& keys, const Values& x, double prior) {
  std::unordered_map<Key, GroupTotal> totals;
  for (size_t row = 0; row < keys.size(); ++row) {
    GroupTotal& total = totals[keys[row]];
    total.sum += x[row];
    ++total.rows;
  }
  std::vector<double> means;
  means.reserve(keys.size());
  for (size_t row = 0; row < keys.size(); ++row) {
    const GroupTotal& total = totals[keys[row]];
    means.push_back((total.sum - x[row] + prior) / total.rows);
  }
  return means;
}

double OddsOf(double rate) { return rate / (1 - rate); }

struct IdEffects {
  std::vector<uint32_t> codes;
  std::vector<double> rates;  // For each row, the label's rate in the other rows with its id.
};

// The share of the two columns' squared error that their pairs remove. Where the two say the same,
// their product counts that twice, and one of them alone is then the fairer comparison.
double GainOfPairs(const IdEffects& a, const IdEffects& b, SampledLabels labels, double rate) {
  std::vector<uint64_t> pairs;
  std::vector<double> errors;
  for (size_t row = 0; row < labels.size(); ++row) {
    const double odds = OddsOf(a.rates[row]) * OddsOf(b.rates[row]) / OddsOf(rate);
    errors.push_back(labels[row] - odds / (1 + odds));
    pairs.push_back(uint64_t{a.codes[row]} << 32 | b.codes[row]);
  }
  const std::vector<double> expected = MeansOfOthers(pairs, errors, 0);
  std::array<double, 3> before = {};
  double after = 0;
  for (size_t row = 0; row < errors.size(); ++row) {
    before[0] += errors[row] * errors[row];
    before[1] += std::pow(labels[row] - a.rates[row], 2);
    before[2] += std::pow(labels[row] - b.rates[row], 2);
    after += std::pow(errors[row] - expected[row], 2);
  }
  return 1 - after / std::ranges::min(before);
}

}  // namespace

bool IdsInteract(const TableColumns& table, const TableSample& sample, const CellValues& values,
                 SampledLabels labels, const JobDraft& draft) {
  constexpr size_t kMostColumns = 6;
  // Click logs and ratings stay below 0.05, and logs of habits with drawn negatives reach 0.5.
  constexpr double kLeastGain = 0.1;
  // The columns with the most ids that recur.
  std::vector<SampledColumn> columns;
  for (const auto& [name, guess] : draft.columns) {
    if (guess.kind != ColumnGuess::Kind::kId) continue;
    SampledColumn column = sample.Column(table.PositionOf(name), values);
    if (2 * column.values.size() > column.filled) continue;
    columns.push_back(std::move(column));
    std::ranges::stable_sort(columns, std::greater(),
                             [](const SampledColumn& each) { return each.values.size(); });
    columns.resize(std::min(columns.size(), kMostColumns));
  }
  const double rate =
      static_cast<double>(std::ranges::count(labels, 1)) / static_cast<double>(labels.size());
  std::vector<IdEffects> earlier;
  for (const SampledColumn& column : columns) {
    IdEffects effects = {column.codes, MeansOfOthers(column.codes, labels, rate)};
    for (const IdEffects& other : earlier) {
      if (GainOfPairs(effects, other, labels, rate) >= kLeastGain) return true;
    }
    earlier.push_back(std::move(effects));
  }
  return false;
}

}  // namespace psctl
