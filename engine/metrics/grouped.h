#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/metrics/metrics.h"

namespace psctl {

// The exact AUC of each group, averaged over the groups that have both classes.
struct GroupAuc {
  uint64_t groups = 0;
  std::optional<double> mean;
  std::optional<double> weighted;  // Each group counts by its total example weight.
};

// Collects examples by group, such as a user or a slice. It stores every example, at 24 bytes each.
class GroupedExamples {
 public:
  void Add(uint64_t group, float logit, bool positive, float weight) {
    examples_.push_back({group, logit, weight, positive});
  }

  GroupAuc ComputeAuc();

  void ForEachGroup(const std::function<void(uint64_t group, const Scores& scores)>& visit);

 private:
  struct Example {
    uint64_t group;
    float logit;
    float weight;
    bool positive;
  };

  // Calls visit(begin, end) for each group, with its examples sorted by ascending logit.
  template <typename Visit>
  void Walk(Visit visit);

  std::vector<Example> examples_;
};

}  // namespace psctl
