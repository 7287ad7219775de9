#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/metrics/metrics.h"

namespace psctl {

// Means of the exact AUC within each group that has both classes.
struct GroupAuc {
  uint64_t groups = 0;
  std::optional<double> mean;
  std::optional<double> weighted;  // By the groups' examples.
};

// Examples by group, such as a user or a slice. It keeps each one, in 24 bytes.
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

  // Calls visit(begin, end) for each group, whose examples ascend by logit.
  template <typename Visit>
  void Walk(Visit visit);

  std::vector<Example> examples_;
};

}  // namespace psctl
