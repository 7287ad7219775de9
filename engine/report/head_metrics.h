#pragma once

#include <span>
#include <vector>

#include "engine/collective/group.h"
#include "engine/features/rows.h"
#include "engine/metrics/metrics.h"

namespace psctl {

struct HeadMetrics {
  Metrics all;
  Metrics conditional;  // For a conditional head: only the rows where its `given` head is positive.
};

// Adds each example to the metrics of each head. Returns the mean log loss.
double Measure(const Job& job, const Rows& batch, std::span<const float> outputs,
               std::span<const float> logits, std::vector<HeadMetrics>* metrics);

// Merges the other trainers' metrics into trainer 0's. Every trainer must call this.
Status GatherMetrics(Group& group, std::vector<HeadMetrics>* metrics);

}  // namespace psctl
