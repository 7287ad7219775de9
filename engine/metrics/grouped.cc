#include "engine/metrics/grouped.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace psctl {
namespace {

// `labels` are in the order of their ranks.
double DiscountedGain(std::span<const double> labels, double zero) {
  double gain = 0;
  for (size_t rank = 0; rank < labels.size(); ++rank) {
    gain += (labels[rank] - zero) / std::log2(static_cast<double>(rank + 2));
  }
  return gain;
}

}  // namespace

void GroupedExamples::ForEachGroup(const std::function<void(std::span<const Example>)>& visit) {
  if (!sorted_) {
    std::ranges::sort(examples_, [](const Example& a, const Example& b) {
      return std::tie(a.group, a.score, b.label) < std::tie(b.group, b.score, a.label);
    });
    sorted_ = true;
  }
  for (auto begin = examples_.cbegin(), end = begin; begin != examples_.cend(); begin = end) {
    end = std::find_if(begin, examples_.cend(),
                       [&](const Example& e) { return e.group != begin->group; });
    visit({begin, end});
  }
}

GroupAuc GroupedExamples::ComputeAuc() {
  GroupAuc result;
  double sum = 0;
  double weighted_sum = 0;
  double total_weight = 0;
  ForEachGroup([&](std::span<const Example> group) {
    double negatives = 0;
    double positives = 0;
    double ordered_pairs = 0;
    for (auto next = group.begin(), end = group.end(); next != end;) {
      double tied_negatives = 0;
      double tied_positives = 0;
      for (const double score = next->score; next != end && next->score == score; ++next) {
        tied_positives += next->weight * next->label;
        tied_negatives += next->weight * (1 - next->label);
      }
      ordered_pairs += tied_positives * (negatives + tied_negatives / 2);
      negatives += tied_negatives;
      positives += tied_positives;
    }
    if (negatives == 0 || positives == 0) return;
    const double auc = ordered_pairs / (negatives * positives);
    ++result.groups;
    sum += auc;
    weighted_sum += auc * (negatives + positives);
    total_weight += negatives + positives;
  });
  if (result.groups == 0) return result;
  result.mean = sum / static_cast<double>(result.groups);
  result.weighted = weighted_sum / total_weight;
  return result;
}

GroupRanking GroupedExamples::ComputeRanking(size_t top_k) {
  GroupRanking result;
  result.top_k = top_k;
  double ndcg = 0;
  double hits = 0;
  std::vector<double> ranked;
  std::vector<double> ideal;
  ForEachGroup([&](std::span<const Example> group) {
    ranked.clear();
    for (size_t i = group.size(); i-- > 0;) {
      if (group[i].weight > 0) ranked.push_back(group[i].label);
    }
    ideal = ranked;
    std::ranges::sort(ideal, std::greater<>());
    if (ideal.empty() || ideal.front() == ideal.back()) return;
    const double zero = std::min(ideal.back(), 0.0);
    ranked.resize(std::min(top_k, ranked.size()));
    ideal.resize(ranked.size());
    ++result.groups;
    ndcg += DiscountedGain(ranked, zero) / DiscountedGain(ideal, zero);
    hits += std::ranges::max(ranked) == ideal.front() ? 1 : 0;
  });
  if (result.groups == 0) return result;
  result.ndcg = ndcg / static_cast<double>(result.groups);
  result.hit_rate = hits / static_cast<double>(result.groups);
  return result;
}

}  // namespace psctl
