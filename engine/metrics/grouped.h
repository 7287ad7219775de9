#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace psctl {

// The exact AUC of each group, averaged over the groups that have both classes.
struct GroupAuc {
  uint64_t groups = 0;
  std::optional<double> mean;
  std::optional<double> weighted;  // Each group counts by its total example weight.
};

// How good the `top_k` best-scored examples of a group are, averaged over the groups whose labels
// differ. Among equal scores, the lower label ranks first. Weights do not matter, except that an
// example of weight 0 is left out.
struct GroupRanking {
  size_t top_k = 0;
  uint64_t groups = 0;
  // An example gains its label. In a group with negative labels, gains count from the lowest.
  std::optional<double> ndcg;
  // The share of groups whose highest label is among those examples.
  std::optional<double> hit_rate;
};

// Collects examples by group, such as a user or a slice. It stores every example, at 32 bytes each.
class GroupedExamples {
 public:
  struct Example {
    uint64_t group;
    double score;
    double label;
    double weight;
  };

  void Add(const Example& example) {
    examples_.push_back(example);
    sorted_ = false;
  }

  // REQUIRES: the labels are from 0 to 1.
  GroupAuc ComputeAuc();

  GroupRanking ComputeRanking(size_t top_k);

  // Visits each group's examples, sorted by ascending score and then by descending label.
  void ForEachGroup(const std::function<void(std::span<const Example>)>& visit);

 private:
  std::vector<Example> examples_;
  bool sorted_ = true;
};

}  // namespace psctl
