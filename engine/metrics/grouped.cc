#include "engine/metrics/grouped.h"

#include <algorithm>
#include <tuple>

namespace psctl {

template <typename Visit>
void GroupedExamples::Walk(Visit visit) {
  std::sort(examples_.begin(), examples_.end(), [](const Example& a, const Example& b) {
    return std::tie(a.group, a.logit) < std::tie(b.group, b.logit);
  });
  for (auto begin = examples_.cbegin(), end = begin; begin != examples_.cend(); begin = end) {
    end = std::find_if(begin, examples_.cend(),
                       [&](const Example& e) { return e.group != begin->group; });
    visit(begin, end);
  }
}

GroupAuc GroupedExamples::ComputeAuc() {
  GroupAuc result;
  double sum = 0;
  double weighted_sum = 0;
  double total_weight = 0;
  Walk([&](auto begin, auto end) {
    double negatives = 0;
    double positives = 0;
    double ordered_pairs = 0;
    for (auto next = begin; next != end;) {
      double tied_negatives = 0;
      double tied_positives = 0;
      for (const float logit = next->logit; next != end && next->logit == logit; ++next) {
        (next->positive ? tied_positives : tied_negatives) += next->weight;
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

void GroupedExamples::ForEachGroup(const std::function<void(uint64_t, const Scores&)>& visit) {
  Walk([&](auto begin, auto end) {
    Metrics metrics;
    for (auto e = begin; e != end; ++e) metrics.Add(e->logit, e->positive, e->weight);
    visit(begin->group, metrics.Compute());
  });
}

}  // namespace psctl
